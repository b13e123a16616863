"""One node's step: what it writes, what else it asks for, and when it wants the next one."""

from dataclasses import replace

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.report import Report
from nodefacts_core.node.model import Condition, LabelledNode
from nodefacts_core.node.outputs import label_key
from nodefacts_core.planning.plan import DeferredBy
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.effects import (
    Awaited,
    EventReason,
    LogLine,
    NodeEvent,
    Requeue,
    RequeueReason,
)
from nodefacts_core.reconcile.state import UNHEARD
from nodefacts_core.reconcile.step import step
from nodefacts_core.rules.engine import Engine, NotRendered
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import F, N, match
from tests.support.leader import Leader
from tests.support.planning import patched
from tests.support.wire import facts_of, instances, read_once, without_nvml

POLICY, T4, WITH_FILE = Policy(), facts_of("t4"), facts_of("t4", {"rack": "r7"})
RACK, COUNT = label_key(F + "rack"), label_key(N + "gpu.count")


def rules(body):
    return Policy(rule_objects={"r": parse_rules([{"name": "r"} | body], "rules", "r")})


def labelled(facts=WITH_FILE, policy=POLICY, **options):
    leader = Leader({"n": LabelledNode("n")}, **options)
    leader.report("n", facts, 0)
    leader.reconcile("n", policy, 0)
    return leader


def requests(taken):
    return [effect for effect in taken.effects if isinstance(effect, Awaited)]


def reasons(taken):
    return [effect.reason for effect in taken.effects if isinstance(effect, NodeEvent)]


def edit_by_hand(leader, labels):
    before = leader.nodes["n"]
    after = leader.nodes["n"] = patched(before, {"metadata": {"labels": labels}})
    leader.states["n"] = leader.states["n"].edited(before, after)


def test_a_step_changes_nothing_that_it_is_given():
    leader = labelled()
    leader.report("n", facts_of("cpu"), 1)
    given = (leader.states["n"], leader.nodes["n"], leader.view(POLICY, 1))
    before = repr(given[0]), repr(vars(leader.brake))
    first, second = step(*given), step(*given)
    assert first.state.gate.pending
    assert first == second
    assert (repr(given[0]), repr(vars(leader.brake))) == before


def test_a_node_at_rest_has_no_write_and_no_wake():
    taken = labelled().reconcile("n", POLICY, 60)
    assert (bool(taken.plan), taken.requeue, requests(taken), reasons(taken)) == (
        False,
        None,
        [],
        [],
    )


def test_a_loss_by_facts_waits_and_then_needs_a_second_report():
    leader = labelled()
    leader.report("n", T4, 1)
    assert leader.reconcile("n", POLICY, 1).requeue == Requeue(10, RequeueReason.GATE)
    asked = [requests(leader.reconcile("n", POLICY, now)) for now in (11, 12, 21)]
    assert asked == [[Awaited.FRESH_REPORT], [], [Awaited.FRESH_REPORT]]
    leader.report("n", T4, 22)
    assert leader.reconcile("n", POLICY, 22).plan.changes == {RACK: None}


def test_a_loss_by_policy_waits_and_then_needs_a_fresh_list_of_the_rules():
    leader = labelled(T4, rules({"labels": {"rack": "r7"}}))
    leader.reconcile("n", POLICY, 1, rules_listed_at=0)
    due = leader.reconcile("n", POLICY, 11, rules_listed_at=0)
    assert (requests(due), due.requeue, bool(due.plan)) == ([Awaited.FRESH_RULES], None, False)
    assert leader.reconcile("n", POLICY, 11).plan.changes == {RACK: None}


@pytest.mark.parametrize(
    ("reports_at", "left"),
    [
        pytest.param([2], 5, id="one-report-was-looked-at"),
        pytest.param([5.5, 6], 5, id="two-in-a-moment"),
        pytest.param([2, 6], 10, id="one-went-unseen-for-long"),
    ],
)
def test_a_wait_starts_again_after_reports_that_no_step_saw(reports_at, left):
    leader = labelled()
    leader.report("n", T4, 1)
    leader.reconcile("n", POLICY, 1)
    for now in reports_at:
        leader.report("n", T4, now)
    assert leader.reconcile("n", POLICY, 6).requeue == Requeue(left, RequeueReason.GATE)


def test_a_hand_edit_is_put_back_with_one_event():
    leader = labelled()
    edit_by_hand(leader, {COUNT.name: "9"})
    taken = leader.reconcile("n", POLICY, 1, locating={"n"})
    assert (taken.plan.changes, reasons(taken)) == ({COUNT: "1"}, [EventReason.EDIT_REVERTED])
    assert leader.reconcile("n", POLICY, 2, locating={"n"}).plan is None


def test_a_key_that_is_undone_again_and_again_is_deferred():
    leader = labelled()
    for now in range(1, 8):
        edit_by_hand(leader, {COUNT.name: "9"})
        taken = leader.reconcile("n", POLICY, now / 10)
    assert [(one.key, one.by) for one in taken.review.deferrals] == [(COUNT, DeferredBy.DAMPING)]
    assert (taken.requeue.why, leader.states["n"].contested) == (
        RequeueReason.DAMPING,
        (COUNT.name,),
    )


def test_a_refused_key_is_left_out_and_tried_again_ever_more_rarely():
    leader = labelled(T4)
    leader.report("n", facts_of("t4", {"rack": "r7", "row": "2"}), 1)
    pauses, now = [], 1
    for _ in range(6):
        view = leader.view(POLICY, now)
        tried = step(leader.states["n"], leader.nodes["n"], view)
        assert RACK in tried.plan.changes
        leader.states["n"] = tried.state.refused(tried.plan, {RACK: "denied"}, view.now)
        pauses.append(leader.reconcile("n", POLICY, now).requeue.after)
        now += pauses[-1]
    assert pauses == [5, 10, 20, 40, 60, 60]
    assert (RACK.name in leader.nodes["n"].labels, leader.nodes["n"].labels[F + "row"]) == (
        False,
        "2",
    )


def test_other_changes_wait_for_a_template_but_not_for_long():
    def not_yet(*_):
        raise NotRendered

    leader = labelled(T4, engine=Engine(not_yet))
    policy = rules({"labelsTemplate": "a=b", "matchFeatures": match("gpu.device", name="Exists")})
    leader.report("n", WITH_FILE, 1)
    waiting = leader.reconcile("n", policy, 1)
    assert (waiting.plan, waiting.requeue) == (None, Requeue(2, RequeueReason.TEMPLATE))
    assert leader.reconcile("n", policy, 3).plan.changes == {RACK: "r7"}


def test_a_dry_run_has_no_plan_and_logs_each_finding_once():
    leader = Leader({"n": LabelledNode("n")})
    leader.report("n", T4, 0)
    steps = [leader.reconcile("n", POLICY, now, is_dry_run=True) for now in (0, 1)]
    lines = [[one for one in taken.effects if isinstance(one, LogLine)] for taken in steps]
    assert ([taken.plan for taken in steps], list(map(len, lines))) == ([None, None], [1, 0])
    assert leader.states["n"].unwritten == len(steps[0].review.plan.changes) > 0


def test_a_fault_is_announced_once_and_again_when_it_returns():
    well, ill = read_once("h100-rdma"), read_once("h100-lost")
    leader, occasions = labelled(well), []
    for now, facts in enumerate((ill, ill, well, ill), 1):
        leader.nodes["n"] = replace(leader.nodes["n"], version=str(now))
        leader.report("n", facts, now)
        events = [e for e in leader.reconcile("n", POLICY, now).effects if isinstance(e, NodeEvent)]
        occasions.append({e.occasion for e in events if e.reason is EventReason.HARDWARE_FAULT})
    assert list(map(bool, occasions)) == [True, False, False, True]
    assert occasions[0].isdisjoint(occasions[-1])


@pytest.mark.parametrize(
    ("quiet_for", "label", "status", "expected"),
    [
        pytest.param(299, "ok", "True", set(), id="too-early"),
        pytest.param(300, "ok", "True", {F + "gpu-health", "GPUHealthy"}, id="ok-is-taken-away"),
        pytest.param(300, "degraded", "False", set(), id="a-fault-stays"),
        pytest.param(300, "degraded", "True", {"GPUHealthy"}, id="before-it-had-settled"),
    ],
)
def test_silence_changes_only_what_says_that_all_is_well(quiet_for, label, status, expected):
    node = labelled().nodes["n"]
    node = replace(
        node,
        labels=node.labels | {F + "gpu-health": label},
        conditions={"GPUHealthy": Condition(status, "Any", "nodefacts: any")},
    )
    state = UNHEARD.quiet(5, Config().silence).quiet(quiet_for, Config().silence)
    plan = step(state, node, Leader({}).view(Policy(Config(conditions=True)), 0)).plan
    changes = plan.changes if plan else {}
    assert {key.name for key in changes} == expected
    assert all(value.lower().startswith("unknown") for value in changes.values())


def with_a_port_down():
    facts = read_once("h100-rdma")
    first, *others = facts.instances("health.port")
    down = {**first, "state": "DOWN", "link": "dropped"}
    return Facts(facts | {"health.port": instances(down, *others)})


@pytest.mark.parametrize("is_dry_run", [False, True])
def test_a_wait_of_health_ends_with_a_fresh_report_and_not_with_time(is_dry_run):
    leader, down = labelled(read_once("h100-rdma")), with_a_port_down()

    def at(now, facts=None):
        if facts:
            leader.report("n", facts, now)
        return leader.reconcile("n", POLICY, now, is_dry_run=is_dry_run)

    assert round(at(100, down).requeue.after) == 240
    taken = at(341)
    assert (Awaited.FRESH_REPORT in taken.effects, taken.state.health.faults) == (True, ())
    assert Awaited.FRESH_REPORT not in at(342).effects
    assert [fault.check for fault in at(343, down).state.health.faults] == ["port-down"]


def test_an_agent_that_never_gets_to_probe_does_not_end_a_silence():
    silent = UNHEARD.quiet(0, 300).quiet(300, 300)
    for facts, is_silent in ((without_nvml(T4, pending=True), True), (T4, False)):
        assert silent.reported(Report(facts, (), 0, 0, "1")).is_silent is is_silent
