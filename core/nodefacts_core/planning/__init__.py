"""From facts and policy to a node's desired state, and from that to a patch."""
