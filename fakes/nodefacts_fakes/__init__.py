"""Stand-ins for hardware and for a cluster, so that everything runs without either."""
