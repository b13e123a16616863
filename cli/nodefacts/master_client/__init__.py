"""Finding the leading master, and asking it."""
