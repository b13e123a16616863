"""Properties of planning, over nodes in any state that people and earlier runs can leave."""

import json

from hypothesis import given
from hypothesis import strategies as st

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts, unknown
from nodefacts_core.maintenance.approval import accept
from nodefacts_core.maintenance.pruning import prune
from nodefacts_core.maintenance.takeover import adopt, hand_back
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import read_ownership
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.plan import plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import NFD, OURS, F, N, match
from tests.support.planning import applied, patched
from tests.support.wire import facts_of, without_nvml

RULES = parse_rules(
    [
        {
            "name": "gpu",
            "matchFeatures": match("gpu.device", family=["hopper"]),
            "labels": {"example.com/class": "big"},
            "annotations": {"note": "big"},
            "extendedResources": {"example.com/units": "2048Mi"},
            "taints": [{"key": "example.com/big", "value": "yes", "effect": "NoSchedule"}],
        },
        {
            "name": "rest",
            "matchFeatures": match("rule.matched", **{"example.com/class": "DoesNotExist"}),
            "labels": {"small": "true"},
        },
    ],
    "rules",
    "test",
)
ENGINE = Engine(render=None)
KEYS = [
    N + "gpu.count",
    N + "gpu.deploy.driver",
    F + "pci-10de.present",
    F + "small",
    F + "a",
    "team",
]
values = st.sampled_from(["", "8", "true", "false", "not legal!"])
edits = st.dictionaries(st.sampled_from(KEYS), st.none() | st.sampled_from(["", "8", "false"]))
policies = st.builds(
    lambda rules, **config: Policy(Config(**config), rule_objects={"test": RULES[:rules]}),
    rules=st.integers(0, 2),
    enable_taints=st.booleans(),
    allow_overwrite=st.booleans(),
)
reports = st.builds(
    facts_of,
    st.sampled_from(["cpu", "t4", "h100", "no-driver", "mixed"]),
    st.dictionaries(st.sampled_from(["a", "b", "bad key", N + "gpu.count"]), values),
)
histories = st.lists(st.tuples(edits, reports, policies), min_size=1, max_size=4)
FOREIGN = LabelledNode(
    "n",
    labels={"team": "ml"},
    annotations={"example.com/note": "theirs"},
    taints=({"key": "example.com/theirs", "effect": "NoExecute", "timeAdded": "then"},),
    capacity={"nvidia.com/gpu": "8"},
)


def planned(node, facts, policy):
    desired = derive(Inputs(node, facts, policy, ENGINE, 1000))
    return desired, plan(desired)


def after(history):
    node = FOREIGN
    for edit, facts, policy in history:
        node = applied(planned(patched(node, {"metadata": {"labels": edit}}), facts, policy)[1])
    return node


@given(histories)
def test_planning_is_idempotent(history):
    assert not planned(after(history), *history[-1][1:])[1]


@given(histories, edits, reports, policies)
def test_a_key_that_we_neither_own_nor_want_is_never_touched(history, edit, facts, policy):
    before = patched(after(history), {"metadata": {"labels": edit}})
    desired, result = planned(before, facts, policy)
    ours, node = {*read_ownership(before.annotations).keys, *desired.outputs}, applied(result)
    for kind in Kind:
        for key in {*before.values(kind), *node.values(kind)}:
            if (kind, key) not in ours and not key.startswith(OURS):
                assert node.values(kind).get(key) == before.values(kind).get(key)
    assert FOREIGN.taints[0] in node.taints


@given(histories, st.data())
def test_sections_that_cannot_be_read_change_no_gpu_label_and_remove_nothing(history, data):
    node, (_, facts, policy) = after(history), history[-1]
    blind = data.draw(st.sets(st.sampled_from(sorted(facts)), min_size=1) | st.just(set(facts)))
    # These come from one read, and so fail together.
    for family in (["local.label", "local.origin"], [n for n in facts if n.startswith("gpu.")]):
        blind = blind.union(family) if not blind.isdisjoint(family) else blind
    report = Facts(facts | dict.fromkeys(blind, unknown("a read failed")))
    changes = planned(node, report, policy)[1].changes
    assert None not in changes.values()
    assert OutputKey(Kind.LABEL, N + "gpu.count") not in changes


def test_a_label_stays_while_an_undecided_rule_may_give_it():
    terms = (match("gpu.device", name="Exists"), match("local.label", a="Exists"))
    bodies = [
        {"name": str(n), "labels": {"x": "1"}, "matchFeatures": t} for n, t in enumerate(terms)
    ]
    policy = Policy(rule_objects={"r": parse_rules(bodies, "rules", "r")})
    node = after(
        [({}, facts_of("t4", {"a": "1"}), policy), ({}, without_nvml(facts_of("t4")), policy)]
    )
    assert node.labels[F + "x"] == "1"


def test_a_damaged_state_annotation_costs_no_label():
    records = {OURS + "feature-labels": "old", OURS + "state": "{"}
    node = LabelledNode("n", labels={F + "old": "1"}, annotations=records)
    assert applied(planned(node, facts_of("cpu"), Policy())[1]).labels[F + "old"] == "1"


@given(histories, edits, reports, policies)
def test_a_write_is_not_planned_again_only_if_that_would_give_nothing(history, edit, facts, policy):
    result = planned(after(history), facts, policy)[1]
    node = patched(applied(result), {"metadata": {"labels": edit}})
    assert not (result.is_echo_of(node) and planned(node, facts, policy)[1])


@given(histories)
def test_prune_leaves_only_what_others_wrote(history):
    assert applied(prune(after([({}, *step[1:]) for step in history]))[0]) == FOREIGN


@given(histories)
def test_handing_back_and_adopting_again_changes_no_key(history):
    node = after(history)
    theirs = applied(hand_back(node)[0])
    assert {key.partition("/")[0] + "/" for key in theirs.annotations} <= {NFD, F, "example.com/"}
    again = applied(adopt(theirs)[0])
    # The baseline goes with our other records, which is what `accept` does to it too.
    accepted = applied(planned(applied(accept(node)[0]), *history[-1][1:])[1])
    assert applied(planned(again, *history[-1][1:])[1]).labels == accepted.labels


def test_the_stored_format():
    """Nodes carry this across upgrades. It may grow, and must go on being read."""
    policy = Policy(Config(enable_taints=True, label_sources=()), rule_objects={"test": RULES})
    records = applied(planned(FOREIGN, facts_of("h100"), policy)[1]).annotations
    assert records[OURS + "feature-labels"] == "example.com/class,gpu-pci"
    assert records[OURS + "feature-annotations"] == "note"
    assert records[OURS + "extended-resources"] == "example.com/units"
    assert records[OURS + "taints"] == "example.com/big=yes:NoSchedule"
    made = {
        "annotations": ["note"],
        "extendedResources": ["example.com/units"],
        "labels": ["example.com/class"],
        "taints": ["example.com/big:NoSchedule"],
    }
    assert json.loads(records[OURS + "state"]) == {"v": 1, "makers": {"test/gpu": made}}
