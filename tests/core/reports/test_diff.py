"""What a new policy would change, and who would notice."""

import pytest

from nodefacts_core.kube.objects import Meta, SchedulableNode
from nodefacts_core.kube.workloads import workload_of
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reports.diff import Change, affected, changes_between

A, B = OutputKey(Kind.LABEL, "a"), OutputKey(Kind.LABEL, "b")


@pytest.mark.parametrize(
    ("due", "proposed", "expected"),
    [
        pytest.param({}, {B: ""}, [("add", None, "")], id="an-empty-value-is-added"),
        pytest.param({}, {A: "2"}, [("change", "1", "2")], id="changed"),
        pytest.param({}, {A: None}, [("remove", "1", None)], id="removed"),
        pytest.param({A: "2"}, {A: "2"}, [], id="due-anyway"),
        pytest.param({B: "1"}, {}, [("remove", "1", None)], id="an-addition-is-called-off"),
    ],
)
def test_changes(due, proposed, expected):
    node = LabelledNode(labels={"a": "1"})
    changes = changes_between(Plan(node, due), Plan(node, proposed))
    assert [(one.action, one.before, one.after) for one in changes] == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(Change("remove", *A, "1", None, ["n1"]), [(2, 1)], id="one-node-fewer"),
        pytest.param(Change("change", *A, "1", "2", ["n1", "n2"]), [(2, 0)], id="no-node-is-left"),
        pytest.param(Change("remove", *B, "1", None, ["n1"]), [], id="another-label"),
        pytest.param(Change("remove", Kind.ANNOTATION, "a", "1", None, ["n1"]), [], id="no-label"),
    ],
)
def test_affected_workloads(change, expected):
    pod = workload_of({"kind": "Pod", "spec": {"nodeSelector": {"a": "1"}}}, "f")
    nodes = [SchedulableNode(metadata=Meta(name=name, labels={"a": "1"})) for name in ("n1", "n2")]
    found = affected([pod], [change], nodes)
    assert [(one["nodesBefore"], one["nodesAfter"]) for one in found] == expected
