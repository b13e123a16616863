"""NUMA zones and what is free in them, for NodeResourceTopology objects."""
