"""What follows a fault once it is on its Node: its object in the ledger, and Events for pods."""
