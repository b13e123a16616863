"""Reading the NUMA zones, for the node's NodeResourceTopology object."""
