"""The built-in labels: facts in, labels out, each with its reason."""
