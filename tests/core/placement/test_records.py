"""Whose a stored record is, how long it is kept, and that any stored text is safe to read."""

import json

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nodefacts_core.kube.objects import BareCondition, BatchJob, JobStatus, Owner
from nodefacts_core.placement.gangs import (
    PLANNED_NODE,
    SCHEDULING_GATE,
    Assignment,
    Phase,
    Record,
    gangs_of,
)
from nodefacts_core.placement.layers import JobTopology
from nodefacts_core.placement.plans import Room
from nodefacts_core.placement.records import is_spent, own_record, read_records, while_waiting
from nodefacts_core.placement.slots import Site
from nodefacts_core.placement.steps import PlacerView, Wait, next_step
from tests.support.pods import asking_for, owner, pod

JOB_KEY = ("ns", "")
WHOLE = Record(Phase.PLACED, was_whole=True)
SUCCEEDED = {"phase": "Succeeded"}
KUBEFLOW = {"training.kubeflow.org/job-name": "t"}


def submission(number, owners, labels):
    """A gated pod for each of the owners, which are pairs of a name and a kind. None is bare."""
    return [
        pod(
            f"p{index}#{number}",
            [SCHEDULING_GATE],
            by=one and owner(f"{one[0]}#{number}", one[1]),
            meta={"labels": labels},
        )
        for index, one in enumerate(owners)
    ]


@pytest.mark.parametrize(
    ("owners", "labels"),
    [
        pytest.param([("t", "PyTorchJob")] * 2, KUBEFLOW, id="kubeflow"),
        pytest.param([("t", "MPIJob"), ("t-launcher", "Job")], KUBEFLOW, id="mpi"),
        pytest.param(
            [("t-0", "Job"), ("t-1", "Job")], {"jobset.sigs.k8s.io/jobset-name": "t"}, id="jobset"
        ),
        pytest.param(
            [("t", "StatefulSet"), ("t-0", "StatefulSet")],
            {"leaderworkerset.sigs.k8s.io/group-key": "k"},
            id="leader-worker-set",
        ),
        pytest.param([("t-5d", "ReplicaSet")] * 2, {"pod-template-hash": "5d"}, id="deployment"),
        pytest.param([("leader", "Job"), ("worker", "Job")], {}, id="two-jobs"),
        pytest.param([None, None], {}, id="bare-pods"),
    ],
)
def test_a_new_submission_under_the_same_key_starts_afresh(owners, labels):
    first, second = (gangs_of(submission(n, owners, labels), lambda _: 2)[0] for n in (1, 2))
    assert first.key == second.key
    stored = own_record(first, Record(was_whole=True, rollbacks=3, avoid=("n1",)))
    assert own_record(first, stored) == stored
    assert replace(own_record(second, stored), owners=()) == Record()


def keys_and_counts(pods, size, records=None, successes=None):
    gangs = gangs_of(
        pods,
        lambda _: size,
        {(JOB_KEY, key): record for key, record in (records or {}).items()},
        lambda one: (successes or {}).get(one.uid, 0),
    )
    return {gang.key: (len(gang.pods), gang.succeeded) for gang in gangs}


def test_a_job_counts_its_successes_after_they_are_collected():
    pods = [pod("c", [SCHEDULING_GATE], by=owner("j"))]
    assert keys_and_counts(pods, 3, successes={"j": 2}) == {"ns/g/j": (1, 2)}


def test_a_launcher_stays_in_its_gang_after_the_workers_are_collected():
    record = replace(WHOLE, owners=(owner("workers"), owner("launcher")))
    pods = [pod("l", [SCHEDULING_GATE], by=owner("launcher"))]
    assert keys_and_counts(pods, 4, {"ns/g/workers": record}) == {"ns/g/workers": (1, 0)}


def test_an_owner_with_many_successes_does_not_leave_its_gang():
    record = replace(WHOLE, owners=(owner("leader"), owner("workers")))
    pods = [pod(name, by=owner(name), **asking_for("a.io/gpu")) for name in ("leader", "workers")]
    assert keys_and_counts(pods, 2, {"ns/g": record}, {"workers": 5}) == {"ns/g": (2, 5)}


def test_a_finished_run_does_not_count_for_the_next_of_its_family():
    done = [
        pod(name, status=SUCCEEDED, by=owner("one"), meta={"labels": KUBEFLOW}) for name in "ab"
    ]
    new = pod("c", [SCHEDULING_GATE], by=owner("two"), meta={"labels": KUBEFLOW})
    assert keys_and_counts([*done, new], 2)["ns/g/t"] == (1, 0)


def test_a_record_keeps_a_bounded_number_of_earlier_owners():
    earlier = tuple(owner(str(number)) for number in range(500))
    (gang,) = gangs_of([pod("a", by=owner("499"))])
    assert own_record(gang, Record(owners=earlier)).owners == (owner("499"), *earlier[:100])


JOBS = {
    "running": BatchJob(),
    "complete": BatchJob(
        status=JobStatus(conditions=(BareCondition(type="Complete", status="True"),))
    ),
}
OPERATOR = owner("x", "PyTorchJob", "kubeflow.org/v1")


@pytest.mark.parametrize(
    ("owners", "seconds", "expected"),
    [
        pytest.param([owner("running")], 10**6, False, id="a-job-may-be-suspended-for-days"),
        pytest.param([owner("complete")], 0, True, id="a-finished-job"),
        pytest.param([owner("deleted")], 0, True, id="a-deleted-job"),
        pytest.param([owner("complete"), owner("running")], 0, False, id="one-job-of-two"),
        pytest.param([OPERATOR], 3599, False, id="an-operator-has-an-hour"),
        pytest.param([OPERATOR], 3600, True, id="and-no-more"),
        pytest.param([owner("x", "Job", "batch.volcano.sh/v1alpha1")], 0, False, id="another-job"),
        pytest.param([Owner(uid="pod")], 0, True, id="bare-pods-do-not-return"),
        pytest.param([], 3599, False, id="no-owner-is-named"),
    ],
)
def test_how_long_a_record_outlives_the_pods(owners, seconds, expected):
    assert is_spent(replace(WHOLE, owners=tuple(owners)), JOBS, seconds) is expected


J = (owner("j"),)
GATED_A = pod("a", [SCHEDULING_GATE], by=owner("j"))
RUNNING_A = pod("a", by=owner("j"), nodeName="n", meta={"annotations": {PLANNED_NODE: "n"}})
PLANNED = Record(Phase.PLANNED, 0, (Assignment("a", "n"),), owners=J)


@pytest.mark.parametrize(
    ("one", "stored", "expected"),
    [
        pytest.param(GATED_A, None, None, id="nothing-to-record"),
        pytest.param(RUNNING_A, replace(WHOLE, owners=J), None, id="no-write-at-rest"),
        pytest.param(RUNNING_A, None, replace(WHOLE, owners=J), id="a-lost-record"),
        pytest.param(pod("a", nodeName="n"), None, None, id="placed-by-someone-else"),
        pytest.param(RUNNING_A, WHOLE, replace(WHOLE, owners=J), id="the-owners-are-added"),
        pytest.param(GATED_A, PLANNED, Record(owners=J), id="an-unused-plan"),
        pytest.param(RUNNING_A, PLANNED, None, id="a-plan-in-use"),
    ],
)
def test_what_is_stored_while_a_gang_waits(one, stored, expected):
    assert while_waiting(*gangs_of([one]), stored, 0) == expected


# Releases 7c8bb61 and 7535530 write these fields alike.
RELEASED = """{
  "ns/g/j": {"phase": "Planned", "since": 7, "pods": [{"uid": "a", "node": "n1"}],
             "domain": "RootNode->p", "wasWhole": false, "rollbacks": 0, "avoid": []},
  "ns/g/t": {"phase": "RollingBack", "since": 8, "pods": [{"uid": "a", "node": ""}],
             "domain": "RootNode", "wasWhole": true, "rollbacks": 2, "avoid": ["n1"]},
  "ns/g": {"phase": "Placed", "since": 9, "pods": [],
           "domain": "RootNode", "wasWhole": true, "rollbacks": 0, "avoid": []},
  "ns/h": {"phase": "RolledBack", "since": 9, "pods": [],
           "domain": "RootNode", "wasWhole": false, "rollbacks": 3, "avoid": ["n2"]}
}"""


def test_the_records_of_the_releases_open_whole_and_still_apply():
    stored, written = read_records(json.loads(RELEASED)), json.loads(RELEASED)
    assert not stored.is_malformed
    (gang,) = gangs_of([GATED_A])
    for key, fields in written.items():
        again = json.loads(msgspec.json.encode(own_record(gang, stored.records[key])))
        assert again == fields | {"owners": [{"apiVersion": "batch/v1", "kind": "Job", "uid": "j"}]}


ANNOTATIONS = (
    PLANNED_NODE,
    "nodefacts.nfd.node.kubernetes.io/claims-fit-anywhere",
    "batch.kubernetes.io/job-completion-index",
    "jobset.sigs.k8s.io/job-global-index",
    "training.kubeflow.org/replica-type",
)


def take_a_step(gangs, text):
    """With `gangs` in the status, and `text` in every annotation that the placer reads."""
    stored = read_records(gangs)
    assert stored.is_malformed or len(stored.records) == len(gangs or ())
    meta = {"annotations": dict.fromkeys(ANNOTATIONS, text)}
    pods = [
        pod("a", by=owner("j"), meta=meta, nodeName="n1"),
        pod("b", by=owner("j"), meta=meta),
        pod("c", [SCHEDULING_GATE], by=owner("j"), meta=meta),
    ]
    sites = [Site(name, (), slots=1) for name in ("n1", "n2")]
    cluster = PlacerView(Room((), lambda _: sites), lambda name: name in ("n1", "n2"), 30, 1000.0)
    records = {(JOB_KEY, key): record for key, record in stored.records.items()}
    for present in (pods, pods[::2], pods[2:]):
        (gang,) = gangs_of(present, lambda _: 2, records)
        for record in (Record(), *stored.records.values()):
            is_spent(record, {}, 0)
            step = next_step(gang, record, JobTopology("ns", "t", 2, {}), cluster)
            if isinstance(step, Wait):
                assert step.until is None or step.until <= cluster.now + 1200
            saved = while_waiting(gang, record, 0) if isinstance(step, Wait) else step.record
            if saved:
                assert read_records({"k": msgspec.to_builtins(saved)}).records == {"k": saved}


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)
names = st.sampled_from(["a", "b", "c", "j", "n1", ""])
fields = {
    "phase": st.sampled_from([phase.value for phase in Phase]),
    "since": st.integers(0, 3000) | st.integers(),
    "pods": st.lists(st.fixed_dictionaries({"uid": names, "node": names}), max_size=3),
    "wasWhole": st.booleans(),
    "rollbacks": st.integers(0, 4) | st.integers(),
    "avoid": st.lists(names, max_size=2),
    "owners": st.lists(st.fixed_dictionaries({"uid": names}), max_size=2),
}
nearly_right = st.builds(
    lambda right, wrong: right | wrong,
    st.fixed_dictionaries({}, optional=fields),
    st.dictionaries(st.sampled_from(sorted(fields)), anything, max_size=1),
)


@settings(max_examples=300)
@given(st.dictionaries(st.text(max_size=5), nearly_right, max_size=2) | anything, st.text())
@example({"k": {"since": 10**400, "rollbacks": 3}}, "9" * 5000)
def test_any_stored_text_gives_a_step_or_is_reported_as_malformed(gangs, text):
    take_a_step(gangs, text)
