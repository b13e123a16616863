"""The brake's count, and what it tells `prune` and `diff`."""

import math

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.brake import Brake
from nodefacts_core.gate.decision import Action, Cause, Loss, LossCount, Pool, Stage, decide
from nodefacts_core.gate.forecast import forecast
from nodefacts_core.gate.review import GateState, Pending
from nodefacts_core.maintenance.pruning import held_from_pruning
from nodefacts_core.maintenance.takeover import adopt
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.state import NodeState
from tests.support.common import NFD, F, N
from tests.support.leader import Leader
from tests.support.planning import applied

LABEL, TAINT = OutputKey(Kind.LABEL, F + "gpu-pci"), OutputKey(Kind.TAINT, "a.io/t:NoExecute")
POLICY = Policy()
NAMES = [f"n{number}" for number in range(100)]
ORDINARY = Loss(LABEL, Action.REMOVE, Cause.POLICY)
PROTECTED = Loss(LABEL, Action.REMOVE, Cause.POLICY, "the list")


def hundred_nodes(gpus):
    plain = {name: LabelledNode() for name in NAMES}
    return plain | {name: LabelledNode(labels={F + "gpu-pci": "true"}) for name in NAMES[:gpus]}


def counted(brake, key, names, nodes, now=0, by_policy=(), unplanned=()):
    """What the step of the first of these nodes counts, while the loss is pending on them all."""
    losses = {
        name: Loss(key, Action.REMOVE, Cause.POLICY if name in by_policy else Cause.FACTS, "a list")
        for name in names
    }
    states = {name: NodeState(planned_under=POLICY) for name in nodes.keys() - unplanned}
    for name, loss in losses.items():
        gate = GateState({key: Pending(loss, Stage.SETTLE, now, now)})
        states[name] = states[name]._replace(gate=gate)
    view = Leader(nodes).view(POLICY, now, brake=brake, states=states)._replace(now=now)
    first, *_ = names
    return losses[first], view.loss_count(first, states[first], losses[first])


def is_held(brake, key, names, nodes, now=0, **known):
    loss, count = counted(brake, key, names, nodes, now, **known)
    for name in names:
        brake.record(key, name, now)
    return decide(loss, math.inf, lambda: count, POLICY.config) is Stage.BRAKE


@pytest.mark.parametrize("key", [LABEL, TAINT, OutputKey(Kind.CONDITION, "GPUHealthy")], ids=str)
@pytest.mark.parametrize(
    ("planned", "losing", "by_policy", "held"),
    [
        pytest.param(1, 1, True, True, id="policy-on-the-only-one-that-is-known"),
        pytest.param(4, 2, True, True, id="policy-on-half-of-those-known"),
        pytest.param(50, 2, True, False, id="policy-on-few-of-those-known"),
        pytest.param(4, 2, False, False, id="facts-under-the-minimum"),
        pytest.param(20, 3, False, True, id="facts-over-the-share-of-those-known"),
        pytest.param(30, 3, False, False, id="facts-at-the-share-of-those-known"),
    ],
)
def test_nodes_that_are_not_planned_are_no_evidence(key, planned, losing, by_policy, held):
    labels = {F + "gpu-pci": "true", F + "gpu-health": "ok"}
    nodes, names = dict.fromkeys(NAMES, LabelledNode(labels=labels)), NAMES[:losing]
    known = {"by_policy": names if by_policy else (), "unplanned": set(NAMES[planned:])}
    assert is_held(Brake(), key, names, nodes, **known) is held


@pytest.mark.parametrize(
    ("key", "gpus", "losing", "by_policy", "held"),
    [
        pytest.param(LABEL, 100, 10, False, False, id="exactly-the-share"),
        pytest.param(LABEL, 100, 11, False, True, id="over-the-share"),
        pytest.param(LABEL, 4, 2, False, False, id="under-the-minimum"),
        pytest.param(LABEL, 20, 3, False, True, id="only-nodes-with-the-label-count"),
        pytest.param(LABEL, 2, 2, True, True, id="policy-takes-it-from-all"),
        pytest.param(LABEL, 2, 2, False, False, id="facts-take-it-from-both"),
        pytest.param(TAINT, 0, 10, True, False, id="a-taint-on-a-tenth"),
        pytest.param(TAINT, 0, 11, True, True, id="a-taint-on-more"),
        pytest.param(TAINT, 8, 3, False, True, id="gpu-nodes-are-counted-alone-too"),
    ],
)
def test_one_change_on_many_nodes(key, gpus, losing, by_policy, held):
    names, nodes = NAMES[:losing], hundred_nodes(gpus)
    assert is_held(Brake(), key, names, nodes, by_policy=names if by_policy else ()) is held


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        pytest.param([("n0", 0), ("n1", 1), ("n2", 599)], [False, False, True], id="in-the-window"),
        pytest.param([("n0", 0), ("n1", 1), ("n2", 600)], [False, False, False], id="one-is-past"),
        pytest.param([("n0", 0), ("n0", 1), ("n0", 2)], [False, False, False], id="the-same-node"),
    ],
)
def test_losses_one_after_another(losses, expected):
    brake, nodes = Brake(), hundred_nodes(8)
    assert [is_held(brake, LABEL, [name], nodes, at) for name, at in losses] == expected


def test_a_hold_on_one_node_holds_all_until_it_ends():
    brake, nodes = Brake(), hundred_nodes(100)
    brake.set_holds("n0", [LABEL])
    assert counted(brake, LABEL, ["n1"], nodes)[1] == LossCount(holding=True)
    brake.set_holds("n0", [])
    assert counted(brake, LABEL, ["n1"], nodes)[1] == LossCount((Pool(100, 1),))


@pytest.mark.parametrize(
    ("label", "force", "held"),
    [
        pytest.param(N + "gfd.timestamp", False, [], id="ordinary"),
        pytest.param(
            N + "gpu.count", False, [OutputKey(Kind.LABEL, N + "gpu.count")], id="protected"
        ),
        pytest.param(N + "gpu.count", True, [], id="protected-and-forced"),
    ],
)
def test_what_is_held_from_pruning(label, force, held):
    plan, _ = adopt(LabelledNode(labels={label: "1"}, annotations={NFD + "feature-labels": label}))
    assert [loss.key for loss in held_from_pruning(applied(plan), Protection(), force)] == held


@pytest.mark.parametrize(
    ("losses", "pool", "wait", "held"),
    [
        pytest.param([ORDINARY], Pool(9, 9, True), 10, False, id="an-ordinary-label-only-waits"),
        pytest.param([PROTECTED], Pool(9, 1), 10, False, id="a-protected-label-on-a-few"),
        pytest.param([ORDINARY, PROTECTED], Pool(2, 2, True), 10, True, id="protected-on-some"),
        pytest.param([Loss(TAINT, Action.EVICT, Cause.POLICY)], Pool(9, 3), 0, True, id="a-taint"),
    ],
)
def test_the_forecast(losses, pool, wait, held):
    by_key = {losses[-1].key: dict(zip(NAMES, losses, strict=False))}
    (told,) = forecast(by_key, lambda _: LossCount((pool,)), Config())
    assert (told.nodes, told.wait_seconds, told.held) == (len(losses), wait, held)


@pytest.mark.parametrize(
    ("tainted", "recovered", "deleted", "minutes_ago", "is_held"),
    [
        pytest.param(2, 0, 0, 1, True, id="those-let-through-still-count"),
        pytest.param(2, 0, 0, 60, False, id="those-let-through-have-left-the-window"),
        pytest.param(1, 1, 0, 1, False, id="one-of-them-has-recovered"),
        pytest.param(0, 0, 2, 1, True, id="a-node-that-was-destroyed-has-not-recovered"),
    ],
)
def test_a_hold_for_a_fault_ends_as_nodes_recover(
    tainted, recovered, deleted, minutes_ago, is_held
):
    brake, nodes = Brake(), {name: LabelledNode() for name in NAMES[:10]}
    for name in NAMES[:tainted]:
        nodes[name] = LabelledNode(taints=[{"key": "a.io/t", "effect": "NoExecute"}])
    for name in (*NAMES[: tainted + recovered], *NAMES[50 : 50 + deleted]):
        brake.record(TAINT, name, -60 * minutes_ago)
    brake.set_holds("n9", [TAINT])
    loss = Loss(TAINT, Action.EVICT, Cause.FACTS, held=True, by_health=True)
    states = dict.fromkeys(nodes, NodeState(planned_under=POLICY))
    view = Leader(nodes).view(POLICY, 0, brake=brake, states=states)._replace(now=0)
    assert view.has_hold_ended("n9", loss) is not is_held
