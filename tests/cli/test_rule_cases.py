"""The recordings of NFD's rule engine."""

import asyncio
import json

import pytest
import yaml

from nodefacts.inputs.policy import derive_now, load_policy
from nodefacts_core.facts.nodefeature import parse_facts_file
from nodefacts_core.node.model import LabelledNode
from tests.support.common import CASES, cli_json, problems_in

ALL = yaml.load(
    (CASES / "rules/cases.yaml").read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
)
NOTHING = {"labels": {}, "annotations": {}, "extendedResources": {}, "taints": []}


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
def test_vars_equal_nfds(case, file):
    policy = load_policy((), None, [file(manifest(case["rules"]))])
    facts, _ = parse_facts_file(case["features"], "case")
    wanted = asyncio.run(derive_now(LabelledNode(), facts, policy, ()))
    assert {k: v for _, outcome in wanted.outcomes for k, v in outcome.vars.items()} == case[
        "expect"
    ]["vars"]
