"""The processor."""

from nodefacts_agent.sources.cpu.read import READERS

__all__ = ["READERS"]
