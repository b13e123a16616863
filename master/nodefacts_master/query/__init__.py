"""Read-only questions to a master: answering them, and asking them."""
