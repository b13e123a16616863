"""The labelers of accelerators and adapters. A vendor has a module and features of its own."""

from nodefacts_core.health.label_names import RDMA_HEALTH
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers import accelerators, gaudi, health, rdma
from nodefacts_core.labelers.amd.labeler import AMD, BETA, amd_labels
from nodefacts_core.labelers.base import Labeler
from nodefacts_core.labelers.nvidia.state import nvidia_labels

VENDORS = (
    Labeler("gpu", (NVIDIA, f"{FEATURE}gpu-"), nvidia_labels),
    Labeler("amd", (AMD, BETA), amd_labels),
    Labeler("gaudi", (gaudi.HABANA,), gaudi.gaudi_labels),
    Labeler("accelerator", (accelerators.PREFIX,), accelerators.accelerator_labels),
    Labeler("network", (rdma.PREFIX, rdma.MOFED), rdma.rdma_labels),
    Labeler("health", (RDMA_HEALTH,), health.rdma_health_labels),
)
VENDOR_PREFIXES = tuple(prefix for labeler in VENDORS for prefix in labeler.prefixes)
