"""A node that a person holds out of service, as its annotation records that."""

from collections.abc import Mapping

import msgspec

from nodefacts_core.health.faults import Time
from nodefacts_core.kube.syntax import QUARANTINE_TAINT
from nodefacts_core.node.outputs import Kind, OutputKey

# It is not among our records, so that `prune` and `adopt --undo` leave it to a person.
QUARANTINE = "nodefacts.io/quarantine"
TAINT = OutputKey(Kind.TAINT, f"{QUARANTINE_TAINT}:NoSchedule")
# A node with no pods would be the first that an autoscaler removes, along with the evidence.
PINS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
LONGEST_REASON = 500


class Quarantine(msgspec.Struct, frozen=True, omit_defaults=True):
    v: int
    reason: str
    since: Time = 0
    by: str = ""
    # The values that the autoscalers' annotations had before. A release puts them back.
    replaced: dict[str, str] = {}


def read_quarantine(annotations: Mapping[str, str]) -> Quarantine | None:
    if (text := annotations.get(QUARANTINE)) is None:
        return None
    try:
        return msgspec.json.decode(text, type=Quarantine)
    except (msgspec.DecodeError, RecursionError):
        # Someone has written it by hand, and the node is held all the same.
        return Quarantine(1, text[:LONGEST_REASON])
