"""Nodes and pods as the scheduler sees them."""
