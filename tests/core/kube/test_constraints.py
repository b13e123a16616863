"""Whether a pod may run on a node."""

import pytest

from nodefacts_core.kube.constraints import obstacle, tolerates
from nodefacts_core.kube.objects import PodSpec, SchedulableNode, Taint, Toleration
from nodefacts_core.kube.workloads import convert

A, B = {"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"}
ILLEGAL = {"key": "a", "operator": "NotIn", "values": ["two words"]}
NAMED = {"key": "metadata.name", "operator": "In", "values": ["n"]}
TAINT = {"key": "a", "value": "v", "effect": "NoSchedule"}


def fits(pod, **node_spec):
    node = {"metadata": {"name": "n", "labels": {"a": "1"}}, "spec": node_spec}
    return obstacle(convert(pod, PodSpec, "pod"), convert(node, SchedulableNode, "node")) is None


@pytest.mark.parametrize(
    ("selector", "terms", "expected"),
    [
        pytest.param({}, [{"matchExpressions": [A, B]}], False, id="expressions-are-anded"),
        pytest.param({}, [{"matchExpressions": [B]}, {"matchExpressions": [A]}], True, id="or"),
        pytest.param({"a": "2"}, [{"matchExpressions": [A]}], False, id="the-selector-counts-too"),
        pytest.param({"b": ""}, [{"matchExpressions": [A]}], False, id="empty-is-not-missing"),
        pytest.param({"a": "1"}, [{"matchFields": [NAMED]}], True, id="by-name"),
        pytest.param({}, [{}], False, id="an-empty-term-matches-nothing"),
        pytest.param({}, [], False, id="no-terms-match-nothing"),
        pytest.param({}, [{"matchExpressions": [ILLEGAL]}], False, id="an-illegal-value"),
    ],
)
def test_selector_and_affinity(selector, terms, expected):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    assert fits({"nodeSelector": selector, "affinity": {"nodeAffinity": required}}) is expected


@pytest.mark.parametrize(
    ("taint", "tolerations", "expected"),
    [
        pytest.param(TAINT, [], False, id="not-tolerated"),
        pytest.param(TAINT, [{"key": "a", "value": "v"}], True, id="equal-is-the-default"),
        pytest.param(TAINT, [{"key": "a"}], False, id="equal-needs-the-value"),
        pytest.param(TAINT, [B, A], True, id="exists-takes-any-value"),
        pytest.param(TAINT, [A | {"effect": "NoExecute"}], False, id="another-effect"),
        pytest.param(TAINT, [{"operator": "Exists"}], True, id="everything-is-tolerated"),
        pytest.param(TAINT | {"effect": "PreferNoSchedule"}, [], True, id="only-a-preference"),
    ],
)
def test_taints(taint, tolerations, expected):
    assert fits({"tolerations": tolerations}, taints=[taint]) is expected


def test_a_cordon_is_tolerated_like_a_taint():
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert not fits({}, unschedulable=True)
    assert fits({"tolerations": [toleration]}, unschedulable=True)


@pytest.mark.parametrize(
    ("taint", "operator", "value", "is_tolerated"),
    [
        pytest.param("950", "Gt", "900", True, id="the-taint-is-greater"),
        pytest.param("950", "Gt", "950", False, id="equal-is-not-greater"),
        pytest.param("950", "Lt", "1000", True, id="as-numbers-and-not-as-text"),
        pytest.param("950", "Lt", "900", False, id="the-taint-is-not-less"),
        pytest.param("0", "Gt", "-1", True, id="negative"),
        pytest.param("0950", "Gt", "1", False, id="a-leading-zero"),
        pytest.param("high", "Gt", "1", False, id="no-number"),
        pytest.param("", "Lt", "1", False, id="no-value"),
        pytest.param("9" * 20, "Gt", "1", False, id="too-large"),
    ],
)
def test_a_toleration_compares_numbers(taint, operator, value, is_tolerated):
    spec = PodSpec(tolerations=(Toleration(key="sla", operator=operator, value=value),))
    assert tolerates(spec, Taint(key="sla", value=taint, effect="NoSchedule")) is is_tolerated
