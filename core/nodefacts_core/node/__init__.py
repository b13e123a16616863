"""A Node, what we put on it, and the records of what we own."""
