"""A machine's files, read through a root."""
