"""Which pods form a gang, and the next step for it."""

import pytest

from nodefacts_core.kube.objects import Pod
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.gangs import GANG_NAME, GATE, Assignment, Phase, Record, gangs_of
from nodefacts_core.placement.layers import JobTopology
from nodefacts_core.placement.slots import Site
from nodefacts_core.placement.steps import ClusterView, Note, RollBack, Start, Wait, next_step

JOB = JobTopology("ns", "train", workers=2, strategies={}, wait=600)
PLANNED = Record(Phase.PLANNED, 0, (Assignment("a", "n1"), Assignment("b", "n2")))
UNDOING = Record(Phase.ROLLING_BACK, 0, (Assignment("a"),))


def pod(name, gates=(), gang="g", rank=None, second=0, status=None, **spec):
    labels = {GANG_NAME: gang, "batch.kubernetes.io/job-completion-index": rank}
    created = f"1970-01-01T00:00:0{second}Z"
    meta = {"name": name, "uid": name, "labels": labels, "creationTimestamp": created}
    spec["schedulingGates"] = [{"name": gate} for gate in gates]
    return convert({"metadata": meta, "spec": spec, "status": status}, Pod, name)


A, B, C = (pod(name, [GATE]) for name in "abc")
BOUND_A, BOUND_B = pod("a", nodeName="n1"), pod("b", nodeName="n2")
STUCK_B = pod("b", status={"nominatedNodeName": "n2"})


def step(pods, record, now=0, room=("n1", "n2", "n3")):
    (gang,) = gangs_of(pods)
    sites = [Site(name, (), slots=int(name in room)) for name in ("n1", "n2", "n3")]
    world = ClusterView((), lambda name: name != "deleted", lambda _: sites, 30, now)
    match next_step(gang, record, JOB, world):
        case Wait(reason=reason, is_fault=is_fault):
            return f"fault {reason}" if is_fault else f"wait {reason}".strip()
        case Start(pods=placed):
            return "start " + " ".join(f"{one.name}@{node}" for one, node in placed)
        case RollBack(pods=undone):
            return "roll back " + " ".join(one.name for one in undone)
        case Note(record=noted):
            return f"note {noted.phase}"


@pytest.mark.parametrize(
    ("pods", "how", "expected"),
    [
        pytest.param([A], {}, "wait SchedulingGated", id="incomplete"),
        pytest.param([A], {"now": 600}, "fault SchedulingGated", id="timed-out"),
        pytest.param([A, pod("b", [GATE, "kueue"])], {}, "wait SchedulingGated", id="other-gates"),
        pytest.param([A, B], {}, "start a@n1 b@n2", id="complete"),
        pytest.param([A, B, C], {}, "start a@n1 b@n2", id="only-worker-num-start-together"),
        pytest.param([A, B], {"room": ["n1"]}, "fault Unschedulable", id="all-or-nothing"),
        pytest.param([BOUND_A, C], {"room": ["n3"]}, "start c@n3", id="a-replacement"),
    ],
)
def test_starting(pods, how, expected):
    assert step(pods, Record(), **how) == expected


@pytest.mark.parametrize(
    ("pods", "record", "now", "expected"),
    [
        pytest.param([BOUND_A, BOUND_B], PLANNED, 99, "note Placed", id="all-are-bound"),
        pytest.param([BOUND_A, STUCK_B], PLANNED, 29, "wait", id="binding-takes-time"),
        pytest.param([BOUND_A, STUCK_B], PLANNED, 32, "roll back a b", id="past-the-timeout"),
        pytest.param([BOUND_A, B], PLANNED, 99, "start b@n2", id="a-crash-during-the-release"),
        pytest.param([pod("a", nodeName="deleted"), B], PLANNED, 0, "roll back a b", id="no-node"),
        pytest.param([BOUND_A, C], UNDOING, 0, "roll back a", id="a-rollback-spares-new-pods"),
        pytest.param([B, C], UNDOING, 0, "note RolledBack", id="a-rollback-ends"),
        pytest.param([A, B], Record(rollbacks=1, avoid=("n1",)), 0, "start a@n2 b@n3", id="moves"),
        pytest.param([A, B], Record(rollbacks=2), 1, "wait SchedulingGated", id="backs-off"),
        pytest.param([A, B], Record(rollbacks=2), 60, "start a@n1 b@n2", id="but-not-for-ever"),
        pytest.param([A, B], Record(rollbacks=3), 3600, "fault SchedulingGated", id="never-a-loop"),
    ],
)
def test_carrying_on_from_the_record(pods, record, now, expected):
    assert step(pods, record, now) == expected


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        pytest.param([pod("a", rank="10"), pod("b", rank="9")], [["b", "a"]], id="ranks"),
        pytest.param(
            [pod("worker-10"), pod("worker-2")], [["worker-2", "worker-10"]], id="numbers"
        ),
        pytest.param([A, pod("b", status={"phase": "Failed"})], [["a"]], id="a-failed-pod-is-out"),
        pytest.param([pod("a", second=1), pod("b", gang="h")], [["b"], ["a"]], id="older-first"),
        pytest.param([A, pod("b", gang="h", second=1, priority=1)], [["b"], ["a"]], id="priority"),
    ],
)
def test_the_order_of_gangs_and_pods(pods, expected):
    assert [[one.name for one in gang.pods] for gang in gangs_of(pods)] == expected
