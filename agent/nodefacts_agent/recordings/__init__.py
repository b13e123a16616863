"""Files from a ticket, made into the facts that a live reading would give."""
