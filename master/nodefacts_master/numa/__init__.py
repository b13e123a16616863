"""NodeResourceTopology objects, written from the agents' NUMA zones."""
