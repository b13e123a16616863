"""One module for each command. `main.py` imports only the one that is run."""
