"""Facts, labels, rules and plans as pure values: no I/O and no clock."""
