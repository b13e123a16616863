"""What one node's custom.d may cost the master."""

import json

import pytest

from nodefacts_core.facts.model import Feature, ok
from nodefacts_core.rules.custom_files import node_rules
from tests.support.wire import facts_of


def matching(count, feature, **how):
    term = {"feature": feature, **how}
    return json.dumps([{"name": str(n), "matchFeatures": [term]} for n in range(count)])


def patterns(*sources):
    return {"op": "InRegexp", "value": list(sources)}


OPTIONS = ok(Feature(attributes={f"OPTION_{number}": "y" for number in range(6500)}))


def parsed(files):
    return node_rules(
        facts_of("h100", custom_file=ok(Feature(attributes=files)), kernel_config=OPTIONS)
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("#" * 200_000, "128 KiB", id="long"),
        pytest.param(f"[{'a,' * 30_000}]", "20,000 values", id="many-values"),
        pytest.param(f"[{'{},' * 1000}]", "1,000 rules", id="many-rules"),
        pytest.param("[" * 60_000, "100 levels", id="deep"),
        pytest.param(
            matching(50, "cpu.cpuid", matchName=patterns("x{1000}")),
            "20,000 instructions",
            id="large-patterns",
        ),
        pytest.param(
            matching(100, "kernel.config", matchName=patterns("^a")),
            "300,000 comparisons",
            id="many-comparisons",
        ),
    ],
)
def test_a_costly_file_is_refused_and_the_one_before_it_runs(text, limit):
    found = parsed({"a": matching(1, "pci.device", matchExpressions=["vendor=10de"]), "b": text})
    assert [rule.id for rule in found["a"]] == ["custom.d/a/0"]
    assert limit in found["b"]


def test_a_large_ordinary_set_of_rules_runs():
    files = {
        "cards": matching(300, "pci.device", matchExpressions=["vendor=10de", "class=0302"]),
        "options": matching(5, "kernel.config", matchName=patterns("^OPTION_1.*")),
    }
    assert [len(rules) for rules in parsed(files).values()] == [300, 5]
