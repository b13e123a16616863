"""The labelers of accelerators and adapters. A vendor has a folder and features of its own."""

from nodefacts_core.labelers.base import Labeler
from nodefacts_core.labelers.health import RdmaHealthLabeler
from nodefacts_core.labelers.nvidia.labeler import NvidiaLabeler

VENDORS: tuple[Labeler, ...] = (NvidiaLabeler(), RdmaHealthLabeler())
