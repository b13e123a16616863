"""Whether a change of labels has taken a workload's last node."""

import pytest

from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.workloads import convert
from nodefacts_core.node.history import ValueChange
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.roster import workloads_among
from nodefacts_core.waiting.stranding import Strandings
from tests.support.workloads import GPU, asking, workload

MADE_AT, MADE = 1000, "1970-01-01T00:16:40Z"
OLD = asking(selector={"model": "old"})
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
RESERVED = {"key": "team", "effect": "NoSchedule"}


def node(name, model="new", gpus=8, taint=None, **labels):
    meta = {"name": name, "labels": labels | ({"model": model} if model else {})}
    status = {"allocatable": {GPU: str(gpus), "pods": "110"}}
    spec = {"taints": [taint] if taint else []}
    return convert({"metadata": meta, "spec": spec, "status": status}, SchedulableNode, name)


def change(name, before="old", after="new", seconds_later=10):
    values = {"model": ValueChange(before, after)}
    return LabelChange(name, MADE_AT + seconds_later, "facts", "", values)


def requiring(*terms):
    """Each term is one expression on the model."""
    expressions = ({"key": "model", "operator": how, "values": values} for how, *values in terms)
    required = {"nodeSelectorTerms": [{"matchExpressions": [one]} for one in expressions]}
    return asking(
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    )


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
        asking(selector={"model": "other"}),
        [node("a")],
        [change("a")],
        None,
    ),
    "its other selector never held": (
        asking(selector={"model": "old", "zone": "b"}),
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
        asking({GPU: 1}, {"model": "old"}),
        [node("a", gpus=0)],
        [change("a")],
        "a",
    ),
    "the node was always too small": (
        asking({GPU: 16}, {"model": "old"}),
        [node("a")],
        [change("a")],
        None,
    ),
    "the other node is too small": (
        asking({GPU: 8}, {"model": "old"}),
        [node("a"), node("b", "old", 4)],
        [change("a")],
        "a",
    ),
    "the changed node has gone": (OLD, [node("b")], [change("a")], None),
}


@pytest.mark.parametrize("case", CASES)
def test_which_change_has_stranded_a_deployment(case):
    spec, nodes, changes, expected = CASES[case]
    manifest = workload("Deployment", "serve", spec)
    manifest["metadata"]["creationTimestamp"] = MADE
    (live,) = workloads_among([manifest], "the test")

    stranding = Strandings(Matcher(nodes), changes).of(live)

    assert (stranding and stranding.node) == expected


def test_a_running_pod_shows_it_where_no_history_does():
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "r", "controller": True}
    pod = workload("Pod", "worker", OLD | {"nodeName": "a"})
    pod["metadata"]["ownerReferences"] = [owner]
    (live,) = workloads_among([pod], "the test")

    stranding = Strandings(Matcher([node("a")]), []).of(live)

    assert live.workload.title == "raycluster/r"
    assert str(stranding) == "its pods run on a, which no longer matches (nodeSelector model=old)"
