"""Which pods form a gang, and the next step for it."""

import pytest
from msgspec.structs import replace

from nodefacts_core.placement.gangs import SCHEDULING_GATE, Assignment, Phase, Record, gangs_of
from nodefacts_core.placement.layers import JobTopology
from nodefacts_core.placement.plans import Room
from nodefacts_core.placement.slots import Site
from nodefacts_core.placement.steps import Note, PlacerView, RollBack, Start, Wait, next_step
from tests.support.pods import owner, pod

JOB = JobTopology("ns", "train", workers=2, strategies={}, wait=600)
PLANNED = Record(Phase.PLANNED, 0, (Assignment("a", "n1"), Assignment("b", "n2")))
UNDOING = Record(Phase.ROLLING_BACK, 0, (Assignment("a"),))
UNDOING_BOTH = Record(Phase.ROLLING_BACK, 0, (Assignment("a"), Assignment("b")))
WHOLE = Record(Phase.PLACED, was_whole=True)
REPLACING = Record(Phase.PLANNED, 0, (Assignment("b", "n2"),), was_whole=True)

A, B, C = (pod(name, [SCHEDULING_GATE]) for name in "abc")
BOUND_A, BOUND_B = pod("a", nodeName="n1"), pod("b", nodeName="n2")
STUCK_B = pod("b", status={"nominatedNodeName": "n2"})


def step(pods, record, now=0, room=("n1", "n2", "n3"), never_bound=""):
    (gang,) = gangs_of(pods)
    sites = [Site(name, (), slots=int(name in room)) for name in ("n1", "n2", "n3")]
    cluster = PlacerView(
        Room((), lambda _: sites),
        lambda name: name != "deleted",
        30,
        now,
        never_bound=lambda uid: uid in never_bound,
    )
    match next_step(gang, record, JOB, cluster):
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
        pytest.param(
            [A, pod("b", [SCHEDULING_GATE, "kueue"])], {}, "wait SchedulingGated", id="other-gates"
        ),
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
        pytest.param([A, B], Record(since=10**6), 0, "note RolledBack", id="a-time-to-come"),
    ],
)
def test_carrying_on_from_the_record(pods, record, now, expected):
    assert step(pods, record, now) == expected


FAILED_B = pod("b", nodeName="n2", status={"phase": "Failed"})
FULL = {"room": []}


@pytest.mark.parametrize(
    ("pods", "record", "how", "expected"),
    [
        pytest.param([BOUND_A, FAILED_B], PLANNED, {}, "note Placed", id="one-failed"),
        pytest.param([BOUND_A, C], PLANNED, FULL, "note Placed", id="and-was-collected"),
        pytest.param([C], PLANNED, {}, "note Placed", id="all-were-collected"),
        pytest.param(
            [pod("a", nodeName="deleted"), BOUND_B], PLANNED, {}, "note Placed", id="a-node-went"
        ),
        pytest.param(
            [BOUND_A, C],
            PLANNED,
            FULL | {"never_bound": "b"},
            "roll back a c",
            id="one-was-seen-to-end-unbound",
        ),
        pytest.param(
            [BOUND_A, C],
            PLANNED,
            {"never_bound": "b"},
            "start c@n1",
            id="and-its-replacement-has-room",
        ),
        pytest.param(
            [BOUND_A, STUCK_B, C], PLANNED, {"now": 1}, "wait", id="an-extra-pod-waits-for-the-plan"
        ),
        pytest.param(
            [BOUND_A, BOUND_B],
            UNDOING_BOTH,
            {},
            "note Placed",
            id="bound-since-the-rollback-was-recorded",
        ),
        pytest.param([BOUND_A, C], UNDOING_BOTH, {}, "note Placed", id="and-then-one-failed"),
        pytest.param([BOUND_A, STUCK_B], UNDOING_BOTH, {}, "roll back a b", id="still-stuck"),
        pytest.param(
            [BOUND_A],
            UNDOING_BOTH,
            {"never_bound": "b"},
            "roll back a",
            id="the-stuck-pod-went-first",
        ),
        pytest.param([BOUND_A, STUCK_B], REPLACING, {}, "roll back b", id="a-stuck-replacement"),
        pytest.param(
            [BOUND_A, B], REPLACING, FULL, "fault Unschedulable", id="a-replacement-loses-its-room"
        ),
        pytest.param(
            [BOUND_A, BOUND_B],
            replace(REPLACING, phase=Phase.ROLLING_BACK),
            {},
            "note RolledBack",
            id="a-replacement-is-bound-late",
        ),
        pytest.param([C], WHOLE, {}, "start c@n1", id="the-others-succeeded-and-were-collected"),
        pytest.param([C], WHOLE, {"now": 1}, "wait SchedulingGated", id="or-are-about-to-return"),
        pytest.param(
            [pod("c", [SCHEDULING_GATE], restartPolicy="Always")],
            WHOLE,
            {},
            "wait SchedulingGated",
            id="or-cannot-have-succeeded",
        ),
        pytest.param(
            [pod("c", [SCHEDULING_GATE], restartPolicy="Always")],
            WHOLE,
            {"now": 300},
            "start c@n1",
            id="but-never-return",
        ),
    ],
)
def test_a_whole_gang_stays_whole(pods, record, how, expected):
    assert step(pods, record, **{"now": 99} | how) == expected


@pytest.mark.parametrize(
    ("pods", "was_whole"),
    [pytest.param([C], True, id="a-part"), pytest.param([A, B], False, id="all-of-it")],
)
def test_a_whole_gang_that_starts_again_in_full_is_all_or_nothing(pods, was_whole):
    cluster = PlacerView(Room((), lambda _: [Site("n1", (), slots=2)]), bool, 30, 99)
    assert next_step(*gangs_of(pods), WHOLE, JOB, cluster).record.was_whole is was_whole


SPREAD = {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}


@pytest.mark.parametrize(
    ("spec", "rollbacks", "seconds"),
    [
        pytest.param({}, 3, 60, id="a-minute-at-first"),
        pytest.param({}, 4, 120, id="then-twice-that"),
        pytest.param({}, 7, 600, id="up-to-ten"),
        pytest.param({}, 2**40, 600, id="and-no-more"),
        pytest.param(SPREAD, 1, 60, id="sooner-for-what-is-not-weighed"),
    ],
)
def test_a_gang_that_was_given_up_is_tried_again(spec, rollbacks, seconds):
    pods, record = (
        [pod(name, [SCHEDULING_GATE], **spec) for name in "ab"],
        Record(rollbacks=rollbacks),
    )
    assert step(pods, record, seconds - 1) == "fault SchedulingGated"
    assert step(pods, record, seconds) == "start a@n1 b@n2"


@pytest.mark.parametrize(
    ("count", "record", "uid", "expected"),
    [
        pytest.param(2, Record(rollbacks=3), "old", "fault SchedulingGated", id="the-same-waits"),
        pytest.param(2, Record(rollbacks=3), "new", "start a@n1 b@n2", id="a-new-one-has-no-count"),
        pytest.param(1, WHOLE, "old", "start a@n1", id="the-same-is-whole"),
        pytest.param(1, WHOLE, "new", "fault SchedulingGated", id="a-new-one-needs-all-its-pods"),
    ],
)
def test_a_record_is_of_one_submission(count, record, uid, expected):
    pods = [pod(name, [SCHEDULING_GATE], by=owner(uid)) for name in "ab"[:count]]
    assert step(pods, replace(record, owners=(owner("old"),)), 30) == expected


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
