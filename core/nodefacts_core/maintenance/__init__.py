"""The plans of the commands that write Nodes once, with a person's rights."""
