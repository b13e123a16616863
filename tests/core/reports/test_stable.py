"""The labels that every node of a pool shares."""

import pytest

from nodefacts_core.facts.model import Feature, ok
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.trial import shared_with, sibling_of
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import F, N, match
from tests.support.wire import facts_of

DMI = ok(Feature(attributes={"product_name": "DGX", "product_serial": "S1"}))
LABELS = {"make": "@system.dmiid.product_name", "serial": "@system.dmiid.product_serial"}
NOT_OLD = [
    {"feature": "gpu.driver", "matchExpressions": {"major": {"op": "NotIn", "value": ["470"]}}}
]
RULES = [
    {"name": "r", "labels": LABELS},
    {"name": "driver", "labels": {"new-driver": "true"}, "matchFeatures": NOT_OLD},
    {
        "name": "later",
        "labels": {"later": "true"},
        "matchFeatures": match("rule.matched", **{"new-driver": ["true"]}),
    },
    {
        "name": "gpu",
        "labels": {"big": "true"},
        "matchFeatures": match("gpu.device", family=["hopper"]),
    },
]
POLICY = Policy(rule_objects={"o": parse_rules(RULES, "rules", "o")})


@pytest.mark.parametrize(
    ("label", "is_stable"),
    [
        pytest.param(N + "gpu.product", True, id="the-model"),
        pytest.param(F + "make", True, id="a-rule-on-the-make"),
        pytest.param(F + "serial", False, id="a-rule-on-the-serial-number"),
        pytest.param(F + "gpu-health", False, id="health"),
        pytest.param(N + "cuda.driver-version.major", False, id="the-driver"),
        pytest.param(N + "cuda.runtime.major", False, id="cuda"),
        pytest.param(F + "kernel-version.major", False, id="the-kernel"),
        pytest.param(F + "system-os_release.VERSION_ID", False, id="the-version-of-the-system"),
        pytest.param(F + "system-os_release.ID", True, id="the-system"),
        pytest.param(F + "new-driver", False, id="a-rule-that-rules-a-driver-out"),
        pytest.param(F + "later", False, id="a-rule-on-that-rule"),
        pytest.param(F + "big", True, id="a-rule-on-the-gpu-beside-its-firmware"),
    ],
)
def test_stable_labels(label, is_stable):
    facts, engine = facts_of("h100", system_dmiid=DMI), Engine(render=None)
    desired, twin = (
        derive(Inputs(LabelledNode(), f, POLICY, engine, 0)) for f in (facts, sibling_of(facts))
    )
    assert label in desired.values(Kind.LABEL)
    desired = shared_with(desired, twin)
    assert (label in desired.values(Kind.LABEL)) is is_stable
