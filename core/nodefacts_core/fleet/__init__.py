"""Questions about the whole fleet, answered from the facts that the master holds."""
