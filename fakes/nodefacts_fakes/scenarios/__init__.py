"""The demo, the lab and the simulated fleet."""
