"""GPU labels that someone else has put on a node which has no such GPU."""

from collections.abc import Iterator

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.text import some
from nodefacts_core.facts.accelerators import READS, gpus_of
from nodefacts_core.facts.gpus import is_tegra
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import NFD, read_lists
from nodefacts_core.planning.policy import Policy

_ANY_VENDOR = "*"
# The labels that say that a node has a GPU, each with the vendor that it speaks of.
_CLAIMS = {
    **{f"{NVIDIA}gpu.{name}": "nvidia" for name in ("product", "count", "memory", "family")},
    **{f"amd.com/gpu.{name}": "amd" for name in ("product-name", "device-id", "count", "vram")},
    **{f"{FEATURE}accelerator.{name}": _ANY_VENDOR for name in ("vendor", "model", "count")},
}


def stray_gpu_labels(desired: Desired, facts: Facts, policy: Policy) -> Iterator[Problem]:
    """They are not ours to remove, but pods that select on them come here."""
    node = desired.node
    foreign = [
        name
        for name in _CLAIMS
        if name in node.labels
        and (Kind.LABEL, name) not in desired.owned.keys
        and (Kind.LABEL, name) not in desired.outputs
    ]
    if not foreign or is_tegra(facts) or facts.instances("gpu.lost"):
        return
    if any(facts.unread(name) or not policy.discovers(name) for name in ("pci.device", *READS)):
        return
    vendors = {gpu.vendor for gpu in gpus_of(facts)}
    if vendors:
        vendors.add(_ANY_VENDOR)
    nfds = read_lists(node.annotations, NFD)
    strays = [n for n in foreign if _CLAIMS[n] not in vendors and (Kind.LABEL, n) not in nfds]
    if strays:
        yield Problem(
            "labels",
            f"the agent sees no such GPU as these claim: {some(strays, 6)}. nodefacts did not "
            "write them; remove them with `kubectl label`, or pods that select on them come here",
        )
