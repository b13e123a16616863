"""What the gate says to `prune --inherited`."""

from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.decision import Action, Cause, Fleet, GateStep, Loss, Pool, decide
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import read_ownership
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.takeover import removable


def held_from_pruning(node: LabelledNode, protection: Protection, force: bool) -> list[Loss]:
    """The inherited keys that the gate does not let `prune --inherited` remove.

    A command has no time to wait in and no window to count in. So nothing waits, one node is
    already over the brake's limit, and `force` is the approval.
    """
    config = Config(brake_settle=0, brake_minimum=1, brake_share=0)
    fleet = Fleet((Pool(size=1, losing=1),))
    held = []
    for key in sorted(removable(node, read_ownership(node.annotations).inherited)):
        kind, name = key
        protected_by = protection.reason(name, node.annotations) if kind is Kind.LABEL else ""
        loss = Loss(key, Action.REMOVE, Cause.POLICY, protected_by, approved=force)
        if decide(loss, 0, lambda: fleet, config) is not GateStep.PASS:
            held.append(loss)
    return held
