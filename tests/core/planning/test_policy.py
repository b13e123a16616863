"""Which facts count under a policy, and what agents are told."""

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok, unknown
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import match

REPORT = Facts(dict.fromkeys(("gpu.pci", "gpu.device", "usb.device"), ok(Feature())))


@pytest.mark.parametrize(
    ("config", "seen"),
    [
        pytest.param({"feature_sources": ("all", "-usb")}, {"gpu.pci", "gpu.device"}, id="no-usb"),
        pytest.param({"feature_sources": ()}, {"gpu.pci"}, id="gpu-pci-cannot-be-turned-off"),
        pytest.param({"withheld_features": ("gpu.*",)}, {"usb.device"}, id="withheld-by-prefix"),
        pytest.param({"withheld_features": ("gpu",)}, set(REPORT), id="a-name-is-no-prefix"),
    ],
)
def test_the_features_that_rules_see(config, seen):
    policy = Policy(Config(**config))
    assert set(policy.published_facts(policy.own_facts(REPORT), [])) == seen


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        pytest.param(ABSENT, {"a": "2"}, id="a-new-feature"),
        pytest.param(ok(Feature(attributes={"a": "1", "b": "1"})), {"a": "2", "b": "1"}, id="wins"),
        pytest.param(unknown("EIO"), {}, id="an-unknown-section-stays-unknown"),
    ],
)
def test_a_third_partys_attributes(own, expected):
    theirs = NodeFeature("ns", "name", {"cpu.model": Feature(attributes={"a": "2"})}, labels={})
    facts = Policy().published_facts(Facts({"cpu.model": own}), [theirs])
    assert facts.attributes("cpu.model") == expected


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        pytest.param("network.device", False, id="no"),
        pytest.param("Network.Virtual", True, id="yes"),
    ],
)
def test_pod_interfaces_are_followed_only_for_a_rule(feature, expected):
    rules = parse_rules([{"name": "r", "matchFeatures": match(feature)}], "rules", "test")
    assert Policy(rule_objects={"test": rules}).settings().follow_virtual_interfaces is expected
