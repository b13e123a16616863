"""The labelers of accelerators and adapters. A vendor has a module and features of its own."""

from nodefacts_core.labelers.accelerators import AcceleratorLabeler
from nodefacts_core.labelers.amd.labeler import AmdLabeler
from nodefacts_core.labelers.base import Labeler
from nodefacts_core.labelers.gaudi import GaudiLabeler
from nodefacts_core.labelers.health import RdmaHealthLabeler
from nodefacts_core.labelers.nvidia.labeler import NvidiaLabeler
from nodefacts_core.labelers.rdma import RdmaLabeler

VENDORS: tuple[Labeler, ...] = (
    NvidiaLabeler(),
    AmdLabeler(),
    GaudiLabeler(),
    AcceleratorLabeler(),
    RdmaLabeler(),
    RdmaHealthLabeler(),
)
VENDOR_PREFIXES = tuple(prefix for labeler in VENDORS for prefix in labeler.prefixes)
