"""All that the master knows of one node, and the one pure step that decides what it does."""
