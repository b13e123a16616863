"""The model of a node's GPUs, as its labels name it."""

from collections.abc import Mapping

from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import FEATURE

NVIDIA_MODEL, AMD_MODEL = f"{GPU}.product", "amd.com/gpu.product-name"
ANY_MODEL = f"{FEATURE}accelerator.model"


def model_of(labels: Mapping[str, str]) -> str:
    """It is empty where no label says."""
    return labels.get(NVIDIA_MODEL) or labels.get(AMD_MODEL) or labels.get(ANY_MODEL, "")
