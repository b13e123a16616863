"""What is put back on a Node from its earlier version, with no report to go by."""

from dataclasses import replace

import pytest

from nodefacts_core.node.history import Why, read_history
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HISTORY, read_ownership
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.restoring import restoring_plan
from nodefacts_core.reconcile.state import UNHEARD
from tests.support.common import OURS, F, N
from tests.support.leader import Leader
from tests.support.planning import applied, merged
from tests.support.wire import facts_of

COUNT = N + "gpu.count"


def labelled(*machines):
    """Returns the Node after a report of each of these machines."""
    leader, policy = Leader({"n": LabelledNode("n", labels={"team": "ml"})}), Policy()
    for now, machine in enumerate(machines):
        leader.report("n", facts_of(machine), now)
        leader.reconcile("n", policy, now)
    return replace(leader.nodes["n"], uid="first", boot_id="boot")


def edited(node, labels=None, annotations=None):
    return replace(
        node,
        labels=merged(node.labels, labels or {}),
        annotations=merged(node.annotations, annotations or {}),
    )


def tainted(node, effect):
    listed = edited(node, annotations={OURS + "taints": f"a.io/b=c:{effect}"})
    return replace(listed, taints=({"key": "a.io/b", "value": "c", "effect": effect},))


WELL, ILL = labelled("h100"), labelled("h100", "h100-lost")
TAINTED, EVICTING = (tainted(WELL, effect) for effect in ("NoSchedule", "NoExecute"))
WITHOUT_HISTORY = edited(WELL, annotations={HISTORY: None})


@pytest.mark.parametrize(
    ("earlier", "node", "expected"),
    [
        pytest.param(WELL, edited(WELL, {COUNT: None}), {COUNT: "8"}, id="removed"),
        pytest.param(WELL, edited(WELL, {COUNT: "2"}), {COUNT: "8"}, id="changed"),
        pytest.param(
            ILL,
            edited(ILL, {F + "gpu-health": "ok"}),
            {F + "gpu-health": "degraded"},
            id="a-false-ok",
        ),
        pytest.param(WELL, edited(WELL, {F + "gpu-health": "unknown"}), {}, id="ok-is-earned"),
        pytest.param(
            TAINTED, replace(TAINTED, taints=()), {"a.io/b:NoSchedule": "c"}, id="a-taint"
        ),
        pytest.param(EVICTING, replace(EVICTING, taints=()), {}, id="a-taint-that-evicts"),
        pytest.param(WELL, edited(WELL, {"team": None}), {}, id="not-ours"),
        pytest.param(WELL, ILL, {}, id="the-last-leaders-write"),
        pytest.param(WELL, replace(WELL, labels={}, annotations={}), {}, id="pruned"),
        pytest.param(
            WITHOUT_HISTORY, edited(WITHOUT_HISTORY, {COUNT: "2"}), {}, id="no-history-to-tell-by"
        ),
    ],
)
def test_a_hand_edit(earlier, node, expected):
    plan = restoring_plan(earlier, node, 0)
    assert {key.name: value for key, value in plan.changes.items()} == expected
    if expected:
        assert read_history(plan.records[HISTORY])[-1].why == Why.HAND_EDIT


def test_a_node_that_is_made_again_for_the_same_boot_gets_what_its_report_would_give():
    again = LabelledNode("n", "second", {"team": "web"}, boot_id="boot")
    restored = applied(restoring_plan(WELL, again, 0))
    owned = {key.name for key in read_ownership(WELL.annotations).keys}
    assert restored.labels == {"team": "web"} | {name: WELL.labels[name] for name in owned}
    leader = Leader({"n": restored})
    leader.report("n", facts_of("h100"), 0)
    leader.reconcile("n", Policy(), 0)
    assert leader.nodes["n"].labels == WELL.labels | {"team": "web"}
    assert read_ownership(leader.nodes["n"].annotations) == read_ownership(WELL.annotations)


@pytest.mark.parametrize(
    ("earlier", "fields"),
    [
        pytest.param(WELL, {"boot_id": "another"}, id="another-boot"),
        pytest.param(replace(WELL, boot_id=""), {}, id="no-boot-is-known"),
        pytest.param(ILL, {"boot_id": "boot"}, id="it-was-degraded"),
        pytest.param(EVICTING, {"boot_id": "boot"}, id="it-had-a-taint-that-evicts"),
        pytest.param(
            WELL,
            {"boot_id": "boot", "labels": {"karpenter.sh/nodepool": "gpu"}},
            id="its-registration-has-not-ended",
        ),
    ],
)
def test_any_other_new_node_waits_for_its_agent(earlier, fields):
    assert not restoring_plan(earlier, LabelledNode("n", "second", **fields), 0)


def test_a_fight_over_a_label_is_damped_as_it_is_with_a_report():
    leader, repairs = Leader({"n": WELL}), []
    leader.states["n"] = UNHEARD
    for now in (*range(9), 30):
        if COUNT in (node := leader.nodes["n"]).labels:
            earlier, leader.nodes["n"] = {"n": node}, edited(node, {COUNT: None})
        leader.reconcile("n", Policy(), now, earlier_node=earlier.get)
        repairs += [now] if COUNT in leader.nodes["n"].labels else []
        leader.nodes["n"] = replace(leader.nodes["n"], uid=WELL.uid)
    assert repairs == [0, 1, 2, 3, 4, 5, 30]


def test_a_node_that_is_made_again_gets_its_taints_with_its_labels():
    restored = applied(restoring_plan(TAINTED, LabelledNode("n", "second", boot_id="boot"), 0))
    assert restored.taints == TAINTED.taints
    assert restored.annotations[OURS + "taints"] == TAINTED.annotations[OURS + "taints"]
