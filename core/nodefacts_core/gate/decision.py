"""The gate: the one decision on whether a loss may be written now.

A loss is a change that can end a running pod. It first waits, so that an accident has time to pass.
Then, if it is of a protected label, adds a NoExecute taint or a taint for a fault, turns a
condition bad, or fails a node by an expectation, the brake weighs it against the same loss on other
nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from nodefacts_core.config.cluster import Config
from nodefacts_core.node.outputs import OutputKey


class Cause(StrEnum):
    FACTS = "facts"
    # The configuration, the rules, or a topology file.
    POLICY = "policy"


class Action(StrEnum):
    # The key goes, or the file or rule that gave its value does and an older value shows again.
    REMOVE = "remove"
    # Policy gives a protected label another value.
    CHANGE = "change"
    # A NoExecute taint is added.
    EVICT = "evict"
    # A taint that evicts nobody is added for a fault. One false reading could close a whole rack.
    TAINT = "taint"
    # A condition turns False, upon which a repair controller may destroy the node.
    FAIL = "fail"
    # A health label goes from `ok` to `degraded` by the key `expect` alone, which may be mistaken.
    DEGRADE = "degrade"


# Only a fault leads to these.
BY_HEALTH = (Action.TAINT, Action.FAIL, Action.DEGRADE)


class Stage(StrEnum):
    """Where a loss stands. `status -o json` shows the value as `step`."""

    SETTLE = "settle"
    CONFIRM = "confirm"
    # The brake cannot count yet, since some nodes have not been planned.
    COUNT = "survey"
    BRAKE = "brake"
    PASS = "pass"


@dataclass(frozen=True, slots=True)
class Loss:
    key: OutputKey
    action: Action
    cause: Cause
    # What protects the label, for people. Empty if nothing does.
    protected_by: str = ""
    # What the Node records: that the brake holds this loss, and that a person has approved it.
    held: bool = False
    approved: bool = False
    # The first value that we give a key after `adopt`.
    by_takeover: bool = False
    # A fault is its cause, so it ends by itself when the hardware recovers.
    by_health: bool = False
    # That fault is only a shortfall from the key `expect`.
    by_expectations: bool = False

    @property
    def ends_pods(self) -> bool:
        return bool(self.protected_by) or self.action in (Action.EVICT, *BY_HEALTH)


@dataclass(frozen=True, slots=True)
class Pool:
    """The nodes that one loss could reach."""

    size: int
    # Those that had the loss within the window, or are about to.
    losing: int
    # Policy would bring it to every one of them.
    all_by_policy: bool = False
    # Those of `size` that have not been planned, so that nothing is known of them.
    unplanned: int = 0
    # Policy brings it to some node.
    by_policy: bool = False


@dataclass(frozen=True, slots=True)
class LossCount:
    """How far one loss reaches across the cluster."""

    pools: tuple[Pool, ...] = ()
    # The brake holds it on some node already, and the pools cannot end that hold.
    holding: bool = False
    # False while nodes that have not been planned are still expected.
    is_complete: bool = True


def decide(loss: Loss, seen_for: float, count: Callable[[], LossCount], config: Config) -> Stage:
    """`seen_for` is the time from the first reading of the loss to the latest, with none against.

    `count` is called only if the brake is reached, since counting looks at every Node.
    """
    if loss.approved:
        return Stage.PASS
    is_braked = loss.ends_pods and config.brake_enabled
    # A hold that is on the Node stays there through a new master's wait, which so writes nothing.
    if is_braked and loss.held:
        return Stage.PASS if loss.by_health and is_within_limits(count(), config) else Stage.BRAKE
    stage, seconds = wait_for(loss, config)
    if seen_for < seconds:
        return stage
    if not is_braked:
        return Stage.PASS
    # A takeover is meant to change nothing, so it is held on one node as on many.
    if loss.by_takeover:
        return Stage.BRAKE
    counted = count()
    if counted.holding:
        return Stage.BRAKE
    if not counted.is_complete:
        return Stage.COUNT
    return Stage.PASS if is_within_limits(counted, config) else Stage.BRAKE


def is_within_limits(counted: LossCount, config: Config) -> bool:
    if counted.holding or not counted.is_complete:
        return False
    return not any(exceeds_limit(pool, config) for pool in counted.pools)


def wait_for(loss: Loss, config: Config) -> tuple[Stage, float]:
    """The wait that comes before the brake, and its seconds."""
    match loss.action:
        case Action.REMOVE if loss.protected_by and loss.cause is Cause.FACTS:
            return Stage.CONFIRM, config.brake_confirm
        case Action.EVICT if loss.by_health:
            return Stage.SETTLE, config.brake_settle
        case Action.REMOVE | Action.TAINT | Action.FAIL | Action.DEGRADE:
            return Stage.SETTLE, config.brake_settle
        case Action.CHANGE | Action.EVICT:
            return Stage.SETTLE, 0


def exceeds_limit(pool: Pool, config: Config) -> bool:
    if pool.all_by_policy:
        return True
    if not pool.losing:
        return False
    # A node that has not been planned is no evidence that the loss is rare.
    known = pool.size - pool.unplanned
    # What policy does to the nodes that are known, it is likely to do to as many of the rest.
    expected = pool.losing * pool.size / known if pool.by_policy else pool.losing
    # Divided, since 0.29 * 100 is less than 29 in floating point.
    return expected >= config.brake_minimum and pool.losing / known > config.brake_share
