"""From what the nodes hear, and what files say, to one path through the network for each."""
