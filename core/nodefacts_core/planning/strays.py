"""GPU labels that someone else has put on a node which has no such GPU."""

from collections.abc import Iterator

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.text import some
from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.devices import is_tegra
from nodefacts_core.facts.memo import TracedFacts
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.node.outputs import label_key
from nodefacts_core.node.ownership import NFD, read_lists
from nodefacts_core.planning.draft import Draft

_ANY_VENDOR = "*"
# The labels that say that a node has a GPU, each with the vendor that it speaks of.
_CLAIMS = {
    **{f"{NVIDIA}gpu.{name}": "nvidia" for name in ("product", "count", "memory", "family")},
    **{f"amd.com/gpu.{name}": "amd" for name in ("product-name", "device-id", "count", "vram")},
    **{f"{FEATURE}accelerator.{name}": _ANY_VENDOR for name in ("vendor", "model", "count")},
}


def stray_gpu_labels(draft: Draft) -> Iterator[Problem]:
    """They are not ours to remove, but pods that select on them come here."""
    node, policy, facts = draft.inputs.node, draft.inputs.policy, draft.impersonal
    present = (label_key(name) for name in _CLAIMS if name in node.labels)
    foreign = [key for key in present if key not in draft.owned.keys and key not in draft.outputs]
    if not foreign or is_tegra(facts) or facts.instances("gpu.lost"):
        return
    traced = TracedFacts(facts)
    vendors = {gpu.vendor for gpu in gpus_of(traced)}
    evidence = ("pci.device", *traced.read)
    if any(facts.unread(name) or not policy.discovers(name) for name in evidence):
        return
    if vendors:
        vendors.add(_ANY_VENDOR)
    nfds = read_lists(node.annotations, NFD)
    strays = [key.name for key in foreign if _CLAIMS[key.name] not in vendors and key not in nfds]
    if strays:
        yield Problem(
            "labels",
            f"these labels claim a GPU that the agent does not see: {some(strays, 6)}. nodefacts "
            "did not write them; remove them with `kubectl label`, or pods that select on them "
            "will be scheduled on this node",
        )
