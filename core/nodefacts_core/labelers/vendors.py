"""The table of accelerator vendors. Each has a folder of its own, and features of its own."""

from nodefacts_core.labelers.base import Labeler
from nodefacts_core.labelers.nvidia.labeler import NvidiaLabeler

VENDORS: tuple[Labeler, ...] = (NvidiaLabeler(),)
