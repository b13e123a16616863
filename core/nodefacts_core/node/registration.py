"""The values that a Node was registered with and that we have replaced, as it records them.

An autoscaler believes its pool's value. A pod that selects on it makes the pool grow, and never
fits one of the new nodes.
"""

import zlib
from collections.abc import Mapping

import msgspec

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import OURS

REGISTERED = f"{OURS}registered"
# A Node with one of these taints has yet to get its labels from the controller that made it.
# The admission policy lets every write to such a Node pass.
REGISTRATION_TAINTS = (
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
)
_MOST_LABELS = 20


class Registration(msgspec.Struct, frozen=True, omit_defaults=True):
    v: int
    replaced: dict[str, str] = msgspec.field(default_factory=dict)
    # Set if we have written to the Node before its registration, which may yet change our labels.
    # Each is the checksum of one of them, to tell our own values from the pool's.
    pending: list[int] | None = None


def checksum(name: str, value: str) -> int:
    return zlib.crc32(f"{name}={value}".encode(errors="replace"))


def is_unregistered(node: LabelledNode) -> bool:
    # Some machine images lack Karpenter's taint, and then only its labels tell.
    if "karpenter.sh/nodepool" in node.labels and "karpenter.sh/registered" not in node.labels:
        return True
    return any(taint.get("key") in REGISTRATION_TAINTS for taint in node.taints)


def read_registration(annotations: Mapping[str, str]) -> Registration:
    """A record that was edited into nonsense is empty."""
    try:
        return msgspec.json.decode(annotations.get(REGISTERED, '{"v":1}'), type=Registration)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return Registration(1)


def write_registration(replaced: Mapping[str, str], pending: list[int] | None) -> str | None:
    if not replaced and pending is None:
        return None
    kept = dict(sorted(replaced.items())[:_MOST_LABELS])
    return msgspec.json.encode(Registration(1, kept, pending)).decode()
