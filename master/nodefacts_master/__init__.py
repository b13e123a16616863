"""The one writer of discovery labels: it hears the agents, plans, and patches Nodes."""
