"""Mistakes that show in a rule without any node."""

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.reports.lint import lint
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import match


def warnings(**body):
    (rule,) = parse_rules([{"name": "r", **body}], "rules", "test")
    return lint(rule, Config(), published=["acme.fpga"])


@pytest.mark.parametrize(
    ("terms", "hint"),
    [
        pytest.param(match("pci.devcie"), "did you mean pci.device?", id="a-misspelt-feature"),
        pytest.param(match("pci.device", vendr=["10de"]), "mean vendor?", id="a-misspelt-element"),
        pytest.param(match("pci.device", vendor="Exist"), "mean Exists?", id="a-misspelt-operator"),
        pytest.param(match("pci.device", vendor=["0x10de"]), "without 0x", id="an-id-with-0x"),
        pytest.param(match("pci.device", vendor=["10DE"]), "lower-case", id="an-id-in-capitals"),
        pytest.param(match("cpu.cpuid", AVX="IsTrue"), "use Exists", id="the-value-of-a-flag"),
        pytest.param(match("kernel.config", CONFIG_X86="Exists"), "without CONFIG_", id="prefix"),
    ],
)
def test_terms_that_never_match(terms, hint):
    (warning,) = warnings(matchFeatures=terms)
    assert hint in warning


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        pytest.param({"label": {"a": "b"}}, "did you mean labels?", id="a-misspelt-field"),
        pytest.param({"labels": {"a": "b c"}}, "is refused", id="an-illegal-value"),
        pytest.param({"labelsTemplate": "a=b"}, "matchFeatures", id="a-template-without-terms"),
    ],
)
def test_outputs_that_never_appear(body, hint):
    (warning,) = warnings(**body)
    assert hint in warning


@pytest.mark.parametrize(
    "body",
    [
        pytest.param({"matchFeatures": match("acme.fpga", a=["b"])}, id="a-third-partys-feature"),
        pytest.param({"matchFeatures": match("rule.matched", a="IsTrue")}, id="a-back-reference"),
        pytest.param({"matchFeatures": match("cpu.cpuid", AVX10_VERSION=["1"])}, id="not-a-flag"),
        pytest.param({"extendedResources": {"a": "@memory.numa.node_count"}}, id="an-at-value"),
    ],
)
def test_sound_rules_get_no_warning(body):
    assert warnings(**body) == []
