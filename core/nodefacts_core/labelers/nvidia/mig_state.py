"""The labels of a MIG change that has not come to an end. A node has them only until it has."""

from collections.abc import Iterator, Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.devices import is_mig_pending
from nodefacts_core.facts.model import MORE, Facts, Instance
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.labelers.base import Keep, LabelerFinding, fact_label

PREFIX = f"{FEATURE}gpu-mig-"
MIG_PENDING, MIG_EMPTY = f"{PREFIX}pending", f"{PREFIX}empty"


def mig_state_labels(gpus: Sequence[Instance], facts: Facts) -> Iterator[LabelerFinding]:
    unread = facts.unread("gpu.device") & {MORE, "mig_enabled"}
    if pending := [gpu.get("index", "?") for gpu in gpus if is_mig_pending(gpu)]:
        fault = f"GPU {', '.join(pending)} has another MIG mode pending"
        yield fact_label(MIG_PENDING, "true", "gpu.device", fault)
        yield Problem("gpu.mig", f"{fault}; reset it, or reboot the node")
    elif unread:
        yield Keep(MIG_PENDING, "the MIG mode could not be read")
    if facts.unread("gpu.mig"):
        yield Keep(MIG_EMPTY, "the MIG devices could not be read")
    elif fault := without_instances(gpus, facts.instances("gpu.mig")):
        yield fact_label(MIG_EMPTY, "true", "gpu.mig", fault)
        yield Problem(
            "gpu.mig", f"{fault}, so it can run nothing; create MIG instances, or turn MIG off"
        )
    elif unread:
        yield Keep(MIG_EMPTY, "the MIG mode could not be read")


def without_instances(gpus: Sequence[Instance], devices: Sequence[Instance]) -> str:
    parents = {device.get("gpu_index") for device in devices}
    sliced = (gpu.get("index", "?") for gpu in gpus if gpu.get("mig_enabled") == "true")
    empty = [index for index in sliced if index not in parents]
    return f"GPU {', '.join(empty)} has MIG on and no instances" if empty else ""
