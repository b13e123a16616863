"""Taking in the agents' reports."""
