"""Which outputs may be written."""

import pytest

from nodefacts_core.config.cluster import Config, parse_config
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.filters import refusal

LABEL, NOTE, RESOURCE, TAINT = Kind.LABEL, Kind.ANNOTATION, Kind.RESOURCE, Kind.TAINT


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        pytest.param(LABEL, "a.io/b", "", id="an-empty-value"),
        pytest.param(LABEL, "a.io/" + "b" * 63, "c" * 63, id="the-longest-name-and-value"),
        pytest.param(LABEL, "x.profile.node.kubernetes.io/b", "c", id="a-profile-label"),
        pytest.param(LABEL, "notkubernetes.io/b", "c", id="a-lookalike-namespace"),
        pytest.param(NOTE, "a.io/b", " " * 1024, id="the-longest-annotation"),
        pytest.param(RESOURCE, "a.io/b", "1.5Gi", id="a-whole-number-of-bytes"),
        pytest.param(TAINT, "a.io/b:PreferNoSchedule", "", id="a-taint"),
    ],
)
def test_outputs_that_pass(kind, key, value):
    assert refusal(OutputKey(kind, key), value, Config(enable_taints=True)) is None


@pytest.mark.parametrize(
    ("kind", "key", "value", "reason"),
    [
        pytest.param(LABEL, "a.io/b", "c" * 64, "the value", id="a-long-value"),
        pytest.param(LABEL, "a.io/b", "c\n", "the value", id="a-final-newline"),
        pytest.param(LABEL, "A.io/b", "c", "lower-case", id="capitals-in-the-namespace"),
        pytest.param(LABEL, "node-role.kubernetes.io/b", "", "reserved", id="a-role"),
        pytest.param(NOTE, "profile.node.kubernetes.io/b", "", "reserved", id="profile-annotation"),
        pytest.param(NOTE, "a.io/b", "é" * 513, "1024 bytes", id="bytes-not-characters"),
        pytest.param(RESOURCE, "a.io/b", "2GB", "not a quantity", id="a-wrong-unit"),
        pytest.param(RESOURCE, "a.io/b", "-1", "not a quantity", id="a-negative-amount"),
        pytest.param(RESOURCE, "a.io/b", "500m", "whole number", id="half-a-device"),
        pytest.param(TAINT, "b:NoSchedule", "", "namespace", id="taints-get-no-prefix"),
        pytest.param(TAINT, "a.io/b:Never", "", "effect", id="an-unknown-effect"),
        pytest.param(TAINT, "a.io/b:NoSchedule", "", "enableTaints", id="taints-are-off"),
    ],
)
def test_outputs_that_are_refused(kind, key, value, reason):
    assert reason in refusal(OutputKey(kind, key), value, Config())


@pytest.mark.parametrize(
    ("text", "key", "allowed"),
    [
        pytest.param("denyLabelNs: [a.io]", "a.io/b", False, id="denied"),
        pytest.param("denyLabelNs: [a.io]", "x.a.io/b", True, id="a-subdomain-is-not-denied"),
        pytest.param("denyLabelNs: ['*.a.io']", "x.a.io/b", False, id="denied-by-suffix"),
        pytest.param("denyLabelNs: ['*']\nextraLabelNs: [a.io]", "a.io/b", True, id="extra-wins"),
        pytest.param("extraLabelNs: [kubernetes.io]", "kubernetes.io/b", True, id="unreserved"),
        pytest.param("extraLabelNs: [a.io]", "a.io/b!", False, id="extra-is-still-checked"),
        pytest.param("labelWhiteList: ^gpu", "a.io/gpu-size", True, id="whitelisted-name"),
        pytest.param("labelWhiteList: gpu", "gpu.io/size", False, id="the-namespace-is-no-name"),
        pytest.param("restrictions: {disableLabels: true}", "a.io/b", False, id="labels-are-off"),
    ],
)
def test_what_the_configuration_allows(text, key, allowed):
    config, _ = parse_config([("f", text.encode())])
    assert (refusal(OutputKey(LABEL, key), "c", config) is None) is allowed
