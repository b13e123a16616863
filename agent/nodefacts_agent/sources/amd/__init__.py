"""AMD's GPUs, from the files of the amdgpu driver and its compute layer, KFD."""

from nodefacts_agent.sources.amd.read import READERS

__all__ = ["READERS"]
