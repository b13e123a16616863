"""The gate's one decision, and what it is told about a change."""

from dataclasses import replace

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import GpuConfig, GpuConfigs, Sharing
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Action, Cause, Loss, LossCount, Pool, Stage, decide
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.plan import plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import F, N, match
from tests.support.planning import applied, patched
from tests.support.wire import facts_of, instances

PLAIN = Loss(OutputKey(Kind.LABEL, "a"), Action.REMOVE, Cause.FACTS)
CARD = replace(PLAIN, protected_by="a list")
EDIT = replace(CARD, cause=Cause.POLICY)
TAINT = Loss(OutputKey(Kind.TAINT, "a:NoExecute"), Action.EVICT, Cause.FACTS)
FOR_A_FAULT = Loss(OutputKey(Kind.TAINT, "a:NoSchedule"), Action.TAINT, Cause.FACTS, by_health=True)
HELD_FAULT = replace(FOR_A_FAULT, held=True)
FEW, MANY = LossCount((Pool(100, 2),)), LossCount((Pool(100, 11),))


@pytest.mark.parametrize(
    ("loss", "seen_for", "fleet", "step"),
    [
        pytest.param(PLAIN, 9.9, FEW, Stage.SETTLE, id="any-removal-settles"),
        pytest.param(PLAIN, 10, MANY, Stage.PASS, id="unprotected-is-never-braked"),
        pytest.param(CARD, 119, FEW, Stage.CONFIRM, id="protected-by-facts-is-confirmed"),
        pytest.param(CARD, 120, FEW, Stage.PASS, id="confirmed"),
        pytest.param(EDIT, 9, MANY, Stage.SETTLE, id="settles-before-a-hold-is-written"),
        pytest.param(EDIT, 10, FEW, Stage.PASS, id="protected-by-policy-only-settles"),
        pytest.param(CARD, 120, MANY, Stage.BRAKE, id="over-the-share"),
        pytest.param(CARD, 120, LossCount((Pool(100, 10),)), Stage.PASS, id="exactly-the-share"),
        pytest.param(CARD, 120, LossCount((Pool(2, 2),)), Stage.PASS, id="under-the-minimum"),
        pytest.param(CARD, 120, LossCount((Pool(12, 3),)), Stage.BRAKE, id="at-the-minimum"),
        pytest.param(EDIT, 10, LossCount((Pool(1, 1, True),)), Stage.BRAKE, id="policy-takes-all"),
        pytest.param(CARD, 120, LossCount(holding=True), Stage.BRAKE, id="held-on-another-node"),
        pytest.param(EDIT, 10, LossCount(is_complete=False), Stage.COUNT, id="not-counted-yet"),
        pytest.param(replace(CARD, held=True), 0, FEW, Stage.BRAKE, id="held-by-the-last-master"),
        pytest.param(replace(PLAIN, held=True), 10, FEW, Stage.PASS, id="no-longer-protected"),
        pytest.param(replace(CARD, approved=True), 0, MANY, Stage.PASS, id="approved"),
        pytest.param(TAINT, 0, FEW, Stage.PASS, id="a-taint-does-not-wait"),
        pytest.param(TAINT, 0, LossCount((Pool(100, 3), Pool(3, 3))), Stage.BRAKE, id="gpu-pool"),
        pytest.param(replace(EDIT, action=Action.CHANGE), 0, MANY, Stage.BRAKE, id="changed-value"),
        pytest.param(FOR_A_FAULT, 9, FEW, Stage.SETTLE, id="a-taint-for-a-fault-settles"),
        pytest.param(replace(TAINT, by_health=True), 9, FEW, Stage.SETTLE, id="also-if-it-evicts"),
        pytest.param(FOR_A_FAULT, 10, FEW, Stage.PASS, id="a-fault-on-few-nodes"),
        pytest.param(FOR_A_FAULT, 10, MANY, Stage.BRAKE, id="a-fault-on-many-nodes"),
        pytest.param(HELD_FAULT, 0, MANY, Stage.BRAKE, id="many-are-still-in-the-hold"),
        pytest.param(HELD_FAULT, 0, FEW, Stage.PASS, id="too-few-are-left-in-the-hold"),
        pytest.param(HELD_FAULT, 0, LossCount(is_complete=False), Stage.BRAKE, id="not-recounted"),
    ],
)
def test_the_decision_with_the_defaults(loss, seen_for, fleet, step):
    assert decide(loss, seen_for, lambda: fleet, Config()) is step


@pytest.mark.parametrize(
    ("config", "seen_for", "step"),
    [
        pytest.param(Config(brake_enabled=False), 119, Stage.CONFIRM, id="no-brake-still-waits"),
        pytest.param(Config(brake_enabled=False), 120, Stage.PASS, id="no-brake"),
        pytest.param(Config(brake_confirm=0), 0, Stage.BRAKE, id="no-wait-still-brakes"),
    ],
)
def test_the_waits_and_the_brake_are_turned_off_apart(config, seen_for, step):
    assert decide(CARD, seen_for, lambda: MANY, config) is step


def test_exactly_the_share_passes_whatever_the_share():
    for percent in range(3, 100):
        fleet, config = LossCount((Pool(100, percent),)), Config(brake_share=percent / 100)
        assert decide(CARD, 120, lambda fleet=fleet: fleet, config) is Stage.PASS


def rules(*bodies, **config):
    named = [{"name": f"r{number}"} | body for number, body in enumerate(bodies)]
    return Policy(Config(**config), rule_objects={"r": parse_rules(named, "rules", "r")})


def on_t4(labels):
    return {"labels": labels, "matchFeatures": match("gpu.device", family=["turing"])}


def on_h100(labels):
    return {"labels": labels, "matchFeatures": match("gpu.device", family=["hopper"])}


T4, H100, MIG = facts_of("t4"), facts_of("h100"), facts_of("a100-mig")
SEVEN = facts_of("h100", gpu_device=instances(*H100.instances("gpu.device")[:7]))
SHARED = GpuConfig(sharing=Sharing("time-slicing", {"gpu": 4}))
FOLDER = Policy(gpu_configs=GpuConfigs(folder={"default": GpuConfig(), "shared": SHARED}))
DEFAULT, SINGLE = Policy(), Policy(Config(mig_strategy="single"))
PCI, PRODUCT, COUNT, CLASS = F + "pci-10de.present", N + "gpu.product", N + "gpu.count", F + "class"
KERNEL = rules({"labels": {"class": "@kernel.version.full"}})
SIZES = rules(on_t4({"class": "small"}), on_h100({"class": "big"}))
BY_POLICY, CHANGED = (Action.REMOVE, Cause.POLICY), (Action.CHANGE, Cause.POLICY)
BY_FACTS = (Action.REMOVE, Cause.FACTS)

# The facts and policy before and after, a hand edit between, the label, and its loss if any.
CHANGES = {
    "card-leaves": (T4, DEFAULT, facts_of("cpu"), DEFAULT, {}, PCI, BY_FACTS),
    "source-off": (T4, DEFAULT, T4, rules(label_sources=("cpu",)), {}, PCI, BY_POLICY),
    "other-pci-fields": (T4, DEFAULT, T4, rules(pci_fields=("class",)), {}, PCI, BY_POLICY),
    "namespace-denied": (T4, DEFAULT, T4, rules(denied_namespaces=("*",)), {}, COUNT, BY_POLICY),
    "rule-deleted": (T4, SIZES, T4, DEFAULT, {}, CLASS, BY_POLICY),
    "rule-stops-matching": (T4, SIZES, MIG, SIZES, {}, CLASS, BY_FACTS),
    "another-rule-matches": (T4, SIZES, H100, SIZES, {}, CLASS, None),
    "literal-value-edited": (T4, SIZES, T4, rules(on_t4({"class": "x"})), {}, CLASS, CHANGED),
    "referenced-fact-changes": (T4, KERNEL, facts_of("cpu"), KERNEL, {}, CLASS, None),
    "new-rule-overrides": (T4, DEFAULT, T4, rules(on_t4({PCI: "false"})), {}, PCI, CHANGED),
    "override-deleted": (T4, rules(on_t4({COUNT: "9"})), T4, DEFAULT, {}, COUNT, BY_POLICY),
    "a-gpu-is-lost": (H100, DEFAULT, SEVEN, DEFAULT, {}, COUNT, None),
    "sharing-on": (T4, DEFAULT, T4, Policy(gpu_configs=GpuConfigs(SHARED)), {}, PRODUCT, CHANGED),
    "sharing-off": (T4, Policy(gpu_configs=GpuConfigs(SHARED)), T4, DEFAULT, {}, PRODUCT, CHANGED),
    "mig-strategy": (MIG, DEFAULT, MIG, SINGLE, {}, PRODUCT, CHANGED),
    "mig-turned-on": (facts_of("a100"), SINGLE, MIG, SINGLE, {}, PRODUCT, None),
    "nodes-own-choice": (
        T4,
        FOLDER,
        T4,
        FOLDER,
        {N + "device-plugin.config": "shared"},
        PRODUCT,
        None,
    ),
    "hand-edit-is-repaired": (T4, DEFAULT, T4, DEFAULT, {COUNT: "9"}, COUNT, None),
}


@pytest.mark.parametrize("remembers", [True, False], ids=["same-master", "new-master"])
@pytest.mark.parametrize("case", CHANGES.values(), ids=CHANGES)
def test_what_is_a_loss_and_what_causes_it(case, remembers):
    old_facts, old_policy, facts, policy, edit, label, expected = case
    engine = Engine(render=None)
    node = applied(plan(derive(Inputs(LabelledNode("n"), old_facts, old_policy, engine, 0))))
    node = patched(node, {"metadata": {"labels": edit}})
    protection = Protection(daemon_sets={CLASS: "default/storage"})
    desired = derive(Inputs(node, facts, policy, engine, 0, protection=protection))
    causes, earlier = Causes(desired), old_policy if remembers else None
    assert OutputKey(Kind.LABEL, label) in plan(desired).changes
    losses = losses_in(plan(desired), desired, lambda key: causes.of(key, earlier))
    found = {loss.key: (loss.action, loss.cause) for loss in losses}
    assert found.get(OutputKey(Kind.LABEL, label)) == expected


@pytest.mark.parametrize(
    "edited",
    [
        pytest.param(on_t4({"class": "two words"}), id="illegal-value"),
        pytest.param(on_t4({"cl ass": "small"}), id="illegal-key"),
        pytest.param({"name": "renamed", "lables": {"class": "small"}}, id="unknown-field"),
        pytest.param({"matchFeatures": match("gpu.device", name="Gt")}, id="missing-operand"),
        pytest.param({"matchFeatures": match("gpu.device", other="In")}, id="error-not-reached"),
    ],
)
def test_a_rule_that_is_edited_into_an_error_changes_nothing(edited):
    engine = Engine(render=None)
    node = applied(
        plan(derive(Inputs(LabelledNode("n"), T4, rules(on_t4({"class": "small"})), engine, 0)))
    )
    assert node.labels[CLASS] == "small"
    assert not plan(derive(Inputs(node, T4, rules(edited), engine, 0)))


def test_a_flood_of_labels_from_a_file_pushes_out_no_rules_label():
    engine = Engine(render=None)
    node = applied(plan(derive(Inputs(LabelledNode("n"), T4, SIZES, engine, 0))))
    flood = facts_of("t4", {f"k{number}": "1" for number in range(4000)})
    assert applied(plan(derive(Inputs(node, flood, SIZES, engine, 0)))).labels[CLASS] == "small"


FAILS = match("health.fault", level=["fail"])
SAYS_SO = {"name": "first", "vars": {"ill": "true"}, "matchFeatures": FAILS}


@pytest.mark.parametrize(
    ("terms", "by_health"),
    [
        pytest.param(FAILS, True, id="the-faults"),
        pytest.param(match("gpu.lost", index="Exists"), True, id="their-evidence"),
        pytest.param(match("gpu.fabric", state="DoesNotExist"), True, id="the-fabrics-state"),
        pytest.param(match("rule.matched", ill="Exists"), True, id="through-another-rule"),
        pytest.param(match("rule.matched", other="DoesNotExist"), False, id="another-variable"),
        pytest.param(match("gpu.device", name="Exists"), False, id="no-health"),
    ],
)
def test_which_taints_come_from_health(terms, by_health):
    taints = [{"key": "example.com/t", "effect": "NoSchedule"}]
    rules = parse_rules(
        [SAYS_SO, {"name": "t", "taints": taints, "matchFeatures": terms}], "s", "s"
    )
    policy = Policy(Config(enable_taints=True), rule_objects={"s": rules})
    facts = facts_of("h100-lost", gpu_fabric=instances({"index": "0"}))
    desired = derive(Inputs(LabelledNode("n"), facts, policy, Engine(None), 0))
    assert desired.values(Kind.TAINT)
    losses = losses_in(plan(desired), desired, lambda _: Cause.FACTS)
    assert [loss.action for loss in losses] == [Action.TAINT] * by_health
