"""Facts, labels, rules and plans as pure values: no I/O and no clock."""

from nodefacts_core.moved import loader

loader.install()
