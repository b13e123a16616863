"""What the gate would do with a proposed policy's losses, once their waits were over."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.decision import Action, Cause, Loss, LossCount, Stage, decide, wait_for
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Plan


class Forecast(msgspec.Struct, frozen=True, rename="camel"):
    kind: Kind
    key: str
    action: Action
    nodes: int
    protected_by: str
    wait_seconds: float
    held: bool


def forecast(
    losses: Mapping[OutputKey, Mapping[str, Loss]],
    count: Callable[[OutputKey], LossCount],
    config: Config,
) -> list[Forecast]:
    """`losses` has each key's loss by node."""
    found = []
    for key, by_node in sorted(losses.items()):
        # One key can be protected on some nodes only, and then those decide.
        loss = max(by_node.values(), key=lambda one: one.ends_pods)
        step = decide(loss, math.inf, partial(count, key), config)
        _, seconds = wait_for(loss, config)
        held = step is Stage.BRAKE
        found.append(Forecast(*key, loss.action, len(by_node), loss.protected_by, seconds, held))
    return found


def held_in_takeover(plan: Plan, desired: Desired) -> set[OutputKey]:
    """The changes of an adopted node's first write that the gate would hold, whatever others do."""
    config = desired.inputs.policy.config
    losses = losses_in(plan, desired, lambda _: Cause.POLICY)
    return {loss.key for loss in losses if decide(loss, math.inf, LossCount, config) is Stage.BRAKE}
