"""Whether a change of labels has taken a workload's last node."""

import json

import pytest

from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.workloads import convert
from nodefacts_core.node.history import ValueChange
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.node.ownership import HISTORY
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.roster import workloads_among
from nodefacts_core.waiting.strandings import Departure, Strandings
from tests.support.pods import node_affinity
from tests.support.workloads import GPU, asking, workload

MODEL = "example.com/model"
MADE_AT, MADE = 1000, "1970-01-01T00:16:40Z"
OLD = asking(selector={MODEL: "old"})
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
RESERVED = {"key": "team", "effect": "NoSchedule"}


def node(name, model="new", gpus=8, taint=None, **labels):
    meta = {"name": name, "labels": labels | ({MODEL: model} if model else {})}
    status = {"allocatable": {"pods": "110"} | ({} if gpus is None else {GPU: str(gpus)})}
    spec = {"taints": [taint] if taint else []}
    return convert({"metadata": meta, "spec": spec, "status": status}, SchedulableNode, name)


def change(name, before="old", after="new", seconds_later=10):
    values = {MODEL: ValueChange(before, after)}
    return LabelChange(name, MADE_AT + seconds_later, "facts", "", values)


def serving(spec, *pods, kind="Deployment", **more):
    """Each pod is a spec, and is newer than the one before."""
    objects = [workload(kind, "serve", spec, **more)]
    objects[0]["metadata"]["creationTimestamp"] = MADE
    for number, pod in enumerate(pods):
        objects.append(workload("Pod", f"serve-{number}", pod))
        objects[-1]["metadata"] |= {
            "creationTimestamp": f"1970-01-01T00:17:0{number}Z",
            "ownerReferences": [{"kind": kind, "name": "serve", "controller": True}],
        }
    (live,) = workloads_among(objects, "the test")
    return live


def requiring(*terms):
    """Each term is one expression on the model."""
    expressions = ({"key": MODEL, "operator": how, "values": values} for how, *values in terms)
    return asking(affinity=node_affinity(*({"matchExpressions": [one]} for one in expressions)))


# The pod, the nodes as they are now, the changes, and the node whose change has stranded it.
CASES = {
    "the only node": (OLD, [node("a")], [change("a")], "a"),
    "a removal": (OLD, [node("a", None)], [change("a", after=None)], "a"),
    "another node has the value": (OLD, [node("a"), node("b", "old")], [change("a")], None),
    "the later of two": (
        OLD,
        [node("a"), node("b")],
        [change("b"), change("a", seconds_later=20)],
        "a",
    ),
    "the first of two changes of one node": (
        OLD,
        [node("a", "newer")],
        [change("a"), change("a", "new", "newer", 20)],
        "a",
    ),
    "a change that is undone": (
        OLD,
        [node("a", "old")],
        [change("a"), change("a", "new", "old", 20)],
        None,
    ),
    "no node ever suited it": (
        asking(selector={MODEL: "other"}),
        [node("a")],
        [change("a")],
        None,
    ),
    "its other selector never held": (
        asking(selector={MODEL: "old", "zone": "b"}),
        [node("a", zone="a")],
        [change("a")],
        None,
    ),
    "it was made after the change": (OLD, [node("a")], [change("a", seconds_later=-60)], None),
    "its other term still holds": (
        requiring(("In", "old"), ("In", "new")),
        [node("a")],
        [change("a")],
        None,
    ),
    "a value that it shuns": (requiring(("NotIn", "new")), [node("a")], [change("a")], "a"),
    "a number that falls": (requiring(("Gt", "7")), [node("a", "7")], [change("a", "8", "7")], "a"),
    "the node is cordoned for the change": (OLD, [node("a", taint=CORDON)], [change("a")], "a"),
    "the node was always reserved": (OLD, [node("a", taint=RESERVED)], [change("a")], None),
    "the other node is reserved": (
        OLD,
        [node("a"), node("b", "old", taint=RESERVED)],
        [change("a")],
        "a",
    ),
    "the node offers no GPU during the change": (
        asking({GPU: 1}, {MODEL: "old"}),
        [node("a", gpus=0)],
        [change("a")],
        "a",
    ),
    "the node was always too small": (
        asking({GPU: 16}, {MODEL: "old"}),
        [node("a")],
        [change("a")],
        None,
    ),
    "the other node is too small": (
        asking({GPU: 8}, {MODEL: "old"}),
        [node("a"), node("b", "old", 4)],
        [change("a")],
        "a",
    ),
    "the later node never had the resource": (
        asking({GPU: 1}, {MODEL: "old"}),
        [node("a"), node("b", gpus=None)],
        [change("a"), change("b", seconds_later=20)],
        "a",
    ),
    "the other node is cordoned": (
        OLD,
        [node("a"), node("b", "old", taint=CORDON)],
        [change("a")],
        "a",
    ),
    "the changed node has gone": (OLD, [node("b")], [change("a")], None),
}


@pytest.mark.parametrize("case", CASES)
def test_which_change_has_stranded_a_deployment(case):
    spec, nodes, changes, expected = CASES[case]

    stranding = Strandings(Matcher(nodes), changes).of(serving(spec))

    assert (stranding and stranding.node) == expected


def test_a_running_pod_shows_it_where_no_history_does():
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "r", "controller": True}
    pod = workload("Pod", "worker", OLD | {"nodeName": "a"})
    pod["metadata"]["ownerReferences"] = [owner]
    (live,) = workloads_among([pod], "the test")

    stranding = Strandings(Matcher([node("a")]), []).of(live)

    assert live.workload.title == "raycluster/r"
    assert (
        str(stranding)
        == "its pods run on a, which no longer matches (nodeSelector example.com/model=old)"
    )


@pytest.mark.parametrize(
    ("seconds_later", "is_stranded"),
    [pytest.param(5, True, id="before-the-change"), pytest.param(15, False, id="after-it")],
)
def test_the_other_node_is_scaled_down(seconds_later, is_stranded):
    leaving = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    departure = Departure(node("b", "old", taint=leaving), MADE_AT + seconds_later)

    stranding = Strandings(Matcher([node("a")]), [change("a")], [departure]).of(serving(OLD))

    assert (stranding is not None) == is_stranded


@pytest.mark.parametrize(
    ("pod", "is_stranded"),
    [
        pytest.param(OLD | {"nodeName": "a"}, True, id="it-runs-on-the-changed-node"),
        pytest.param(OLD | {"nodeName": "b"}, False, id="it-runs-on-the-drained-one"),
        pytest.param(OLD, False, id="the-drain-has-evicted-it"),
    ],
)
def test_an_old_change_is_not_blamed_for_a_drain(pod, is_stranded):
    changed = node("a")
    entry = {"t": MADE_AT + 10, "c": "facts", "k": {MODEL: ["old", "new"]}}
    changed.metadata.annotations[HISTORY] = json.dumps([entry])
    strandings = Strandings(Matcher([changed, node("b", "old", taint=CORDON)]))
    assert strandings.last_change_for(serving(OLD).spec).node == "a"

    assert (strandings.of(serving(OLD, pod)) is not None) == is_stranded


ONE_GPU = asking({GPU: 1}, {MODEL: "old"})
TOLERANT = ONE_GPU | {"tolerations": [{"key": GPU, "operator": "Exists"}]}
ON_A = {"nodeName": "a"}


@pytest.mark.parametrize(
    ("pods", "is_stranded"),
    [
        pytest.param([], False, id="no-pod-shows-what-admission-adds"),
        pytest.param([TOLERANT | ON_A], False, id="admission-adds-the-toleration"),
        pytest.param([ONE_GPU | ON_A], True, id="it-does-not"),
        pytest.param([TOLERANT | ON_A, ONE_GPU], True, id="only-an-older-template-had-it"),
    ],
)
def test_the_other_node_has_the_taint_of_gpu_nodes(pods, is_stranded):
    nodes = [node("a"), node("b", "old", taint={"key": GPU, "effect": "NoSchedule"})]

    stranding = Strandings(Matcher(nodes), [change("a")]).of(serving(ONE_GPU, *pods))

    assert (stranding is not None) == is_stranded


def test_a_suspended_cronjob_is_stranded_only_while_a_pod_of_it_waits():
    strandings = Strandings(Matcher([node("a")]), [change("a")])

    assert strandings.of(serving(OLD, kind="CronJob", suspend=True)) is None
    assert strandings.of(serving(OLD, OLD, kind="CronJob", suspend=True)).node == "a"


@pytest.mark.parametrize(("size", "is_suspect"), [(3, True), (100, False)])
def test_a_value_that_names_one_node_of_many_is_no_class(size, is_suspect):
    nodes = [node(f"n{number}", f"serial-{number}") for number in range(size)]

    strandings = Strandings(Matcher(nodes), [change("n0", "serial-old", "serial-0")])

    assert strandings.has_a_value_gone() == is_suspect
