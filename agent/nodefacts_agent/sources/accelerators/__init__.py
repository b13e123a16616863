"""Every vendor's accelerators, from PCI alone."""

from nodefacts_agent.sources.accelerators.read import READERS

__all__ = ["READERS"]
