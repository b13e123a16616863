"""The process on each node: it reads the machine and reports facts, never labels."""
