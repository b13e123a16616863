"""The recordings of NFD's rule engine."""

import asyncio
import json

import pytest
import yaml

from nodefacts.inputs.policy import try_out
from nodefacts_core.facts.nodefeature import parse_facts_file
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.manifests import parse_rule_files
from tests.support.common import CASES, cli_json, problems_in

ALL = yaml.load(
    (CASES / "rules/cases.yaml").read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
)
NOTHING = {"labels": {}, "annotations": {}, "extendedResources": {}, "taints": []}
# NFD passes these in silence: a term that can never match, or an output that it drops.
WITH_A_MISTAKE = {
    *("flag-value-operators-never-match", "attr-compare-absent-element-is-no-match"),
    *("instance-bool-regexp-version", "template-sprig-strings", "later-rule-overrides-earlier"),
    *("template-static-labels-win-last-line-wins", "template-ignored-without-matchers"),
    *("failed-rule-does-not-stop-others", "dynamic-label-values", "label-namespaces"),
    *("dynamic-only-in-labels-and-resources", "label-syntax-drops-only-the-bad-ones"),
    *("annotations-namespaces-and-size", "extended-resources-validation", "taints-validation"),
}


def manifest(rules):
    return json.dumps(
        {"kind": "NodeFeatureRule", "metadata": {"name": "case"}, "spec": {"rules": rules}}
    )


def test_all_cases_are_here():
    assert len(ALL) == 80


@pytest.mark.parametrize("case", ALL, ids=lambda case: case["name"])
def test_outputs_equal_nfds(case, file):
    view = cli_json(
        "labels",
        f"--facts={file(json.dumps(case['features']), 'facts.json')}",
        f"--rules={file(manifest(case['rules']), 'rules.json')}",
        f"--config={file('{core: {labelSources: []}, enableTaints: true}')}",
        status=1 if case["expect"].get("error") or case["name"] in WITH_A_MISTAKE else 0,
    )
    fails = case["expect"].get("error")
    expected = NOTHING if fails else case["expect"]
    assert {key: view[key] for key in NOTHING} == {key: expected[key] for key in NOTHING}
    if fails or case["name"].startswith("failed-"):
        assert "rule case/" in problems_in(view)


@pytest.mark.parametrize(
    "case",
    [case for case in ALL if "vars" in json.dumps(case["rules"]) and "vars" in case["expect"]],
    ids=lambda case: case["name"],
)
def test_vars_equal_nfds(case):
    files = parse_rule_files([("case", manifest(case["rules"]).encode())])
    facts, _ = parse_facts_file(case["features"], "case")
    policy = Policy(rule_objects=files.objects)
    desired = asyncio.run(try_out(LabelledNode(), facts, policy, (), files)).desired
    assert {k: v for _, outcome in desired.outcomes for k, v in outcome.vars.items()} == case[
        "expect"
    ]["vars"]
