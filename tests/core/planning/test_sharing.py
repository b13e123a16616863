"""A plan that like nodes share is the plan that each would have got alone."""

import random
from dataclasses import replace

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.model import Facts, Feature, ok, unknown
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.sharing import SharedPlans, planned
from nodefacts_core.rules.engine import Engine, RuleResult
from nodefacts_core.rules.parse import parse_rules
from nodefacts_fakes.hardware.fleet_facts import personalised
from nodefacts_runtime.kube.patches import patches
from tests.support.common import F, N, match
from tests.support.planning import applied
from tests.support.wire import facts_of, instances


def like(feature, field, value, op="InRegexp"):
    return [{"feature": feature, "matchExpressions": {field: {"op": op, "value": [value]}}}]


ODD_NAME = like("system.name", "nodename", "[13579]$")
RULES = [
    {"name": "odd", "labels": {"odd": "1"}, "vars": {"is-odd": "1"}, "matchFeatures": ODD_NAME},
    {"name": "back", "labels": {"back": "1"}, "matchFeatures": match("rule.matched", odd="Exists")},
    {"name": "copy", "labels": {"name": "@system.name.nodename"}},
    {"name": "listed", "labelsTemplate": "x", "matchFeatures": ODD_NAME},
    {"name": "note", "annotations": {"example.com/note": "ours"}},
    {"name": "taint", "taints": [{"key": "example.com/t", "effect": "NoSchedule"}]},
    *(
        {
            "name": feature,
            "labels": {f"early-{feature}": "1"},
            "matchFeatures": like(feature, field, pattern),
        }
        for feature, field, pattern in (
            ("gpu.identity", "uuid", "^GPU-[01]"),
            ("network.virtual", "name", "^veth0"),
            ("network.infiniband", "node_guid", "^[01]"),
            ("system.dmiid", "product_serial", "^[01]"),
        )
    ),
    {
        "name": "fails",
        "labels": {"fails": "1"},
        "matchFeatures": like("system.name", "nodename", "1", "Gt"),
    },
]
CONFIGS = (
    "enableTaints: true",
    "health: {conditions: true}",
    "gpu: {operatorLabels: true}",
    "restrictions: {allowOverwrite: false}",
)


def render(_template, data):
    return f"listed={data['system']['name'][0]['Value']}"


def some_facts(rng, name):
    facts = personalised(facts_of(rng.choice(["cpu", "h100", "h100"])), name)
    serial = str(rng.randrange(4))
    facts["system.dmiid"] = ok(Feature(attributes={"product_serial": serial}))
    state = rng.choice(["ACTIVE"] * 5 + ["DOWN"])
    port = {"name": "mlx5_0", "node_guid": serial, "state": state, "link_layer": "InfiniBand"}
    facts["network.infiniband"] = instances(port | {"port": "1", "rate": "400"})
    return facts


def disturbed(rng, node, facts):
    labels, annotations, facts = dict(node.labels), dict(node.annotations), Facts(facts)
    match rng.randrange(14):
        case 0:
            labels.pop(rng.choice([F + "odd", N + "gpu.count"]), None)
        case 1:
            annotations["example.com/note"] = rng.choice(["ours", "theirs"])
        case 2:
            labels[N + "gpu.deploy.gpu-feature-discovery"] = "paused-for-driver-upgrade"
        case 3:
            facts[rng.choice(["gpu.device", "pci.device", "system.name"])] = unknown("broken")
        case 4:
            facts["local.label"] = ok(Feature(attributes={"own": "@system.dmiid.product_serial"}))
    return replace(node, labels=labels, annotations=annotations), facts


def all_of(made):
    """Why a rule did not match is said only to a person who asks, from a plan made for that."""
    outcomes = [
        (rule, outcome.verdict if outcome.verdict is RuleResult.NO_MATCH else outcome)
        for rule, outcome in made.desired.outcomes
    ]
    return made.desired._replace(outcomes=outcomes), made.plan, patches(made.plan)


def test_shared_plans_equal_plans_made_one_by_one():
    engine, shared, total = Engine(render), SharedPlans(), 0
    for seed in range(12):
        rng = random.Random(seed)
        fleet = {}
        for name in (f"n{number}" for number in range(40)):
            own = {"labels": {"kubernetes.io/hostname": name}, "annotations": {"csi/id": name}}
            fleet[name] = LabelledNode(name, f"uid-{name}", **own), some_facts(rng, name)
        config, _ = parse_config([("c", rng.choice(CONFIGS).encode())])
        for _ in range(3):
            rules = parse_rules(rng.sample(RULES, 3), "site", "site")
            policy = Policy(config, rule_objects={"site": rules})
            for name in fleet:
                node, facts = disturbed(rng, *fleet[name])
                total += 1
                inputs = Inputs(node, facts, policy, engine, total)
                found = shared.planned(inputs)
                assert all_of(found) == all_of(planned(inputs)), (seed, name)
                fleet[name] = applied(found.plan), facts
    # Or the equality above would say little.
    assert shared.hits > 100
