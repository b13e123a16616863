"""A real control plane on loopback, and what stands in for its nodes."""
