"""One reading of a machine, and a snapshot of it."""
