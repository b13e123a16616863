"""What is known about a machine, and the table of features."""
