"""The gang placer: it gates pods, chooses their nodes, and lets the scheduler bind them."""
