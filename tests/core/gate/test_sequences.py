"""One node through a sequence of readings and edits: what the gate remembers between them."""

from dataclasses import replace

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import GpuConfig, GpuConfigs, Sharing
from nodefacts_core.facts.model import Facts, Feature, ok, unknown
from nodefacts_core.gate.decision import Stage
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.expressions import RuleError
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import F, N, match
from tests.support.leader import Leader
from tests.support.planning import patched
from tests.support.wire import facts_of, instances

T4, DEFAULT = facts_of("t4"), Policy()
PCI, PRODUCT, DRIVER = F + "pci-10de.present", N + "gpu.product", N + "gpu.deploy.driver"
KERNEL = F + "kernel-version.full"
LONG = 1000


def render(template, data):
    """Stands in for the template process: the output is the text, with the GPU's name in it."""
    if "{{" in template:
        raise RuleError("unclosed action")
    return template.replace("NAME", data["gpu"]["device"][0]["name"])


def rules(*bodies, **config):
    named = [{"name": f"r{number}"} | body for number, body in enumerate(bodies)]
    return Policy(Config(**config), rule_objects={"r": parse_rules(named, "rules", "r")})


def on_gpus(**outputs):
    return {"matchFeatures": match("gpu.device", name="Exists"), **outputs}


def attributes(**pairs):
    return ok(Feature(attributes=pairs))


class CountingEngine(Engine):
    runs = 0

    def run(self, *arguments):
        self.runs += 1
        return super().run(*arguments)


class OneNode:
    def __init__(self, facts=T4, policy=DEFAULT):
        self.nodes, self.now = {"n": LabelledNode("n")}, 0
        self.facts, self.policy = facts, policy
        self.restart()
        self.step()

    def restart(self):
        self.engine = CountingEngine(render)
        self.leader = Leader(self.nodes, self.now, self.engine, {DRIVER: "gpu-operator/driver"})

    @property
    def node(self):
        return self.nodes["n"]

    @property
    def problems(self):
        return self.leader.states["n"].problems

    @property
    def derivations(self):
        """Each derivation runs two lists of rules: the worker's, and the NodeFeatureRules."""
        return self.engine.runs / 2

    def step(self, facts=None, policy=None, wait=0):
        """Reconcile now, and again after the wait. Returns the Node's labels."""
        self.facts, self.policy = facts or self.facts, policy or self.policy
        for seconds in (0, wait):
            self.now += seconds
            self.leader.report("n", self.facts, self.now)
            self.leader.reconcile("n", self.policy, self.now)
        return self.node.labels

    def pending(self):
        return {key.name: one.stage for key, one in self.leader.states["n"].gate.pending.items()}


NO_PCI = facts_of("t4", pci_device=instances(), gpu_pci=instances())
NO_NVML = Facts(T4 | {"gpu.device": unknown("NVML gave no answer")})
SHARING = Policy(gpu_configs=GpuConfigs(GpuConfig(sharing=Sharing("time-slicing", {"gpu": 4}))))
MISTAKE = rules(on_gpus(labels={PCI: "false"}))
BY_TEMPLATE = rules(on_gpus(labelsTemplate=f"{PCI}=false"))
ON_PCI = rules({"labels": {PCI: "false"}, "matchFeatures": match("pci.device", vendor=["10de"])})
TYPO = rules(on_gpus(labelsTemplate="{{"))


@pytest.mark.parametrize(
    ("edit", "label", "between"),
    [
        pytest.param(ON_PCI, PCI, {"facts": NO_PCI}, id="empty-pci-list"),
        pytest.param(MISTAKE, PCI, {"facts": NO_NVML}, id="rule-cannot-be-judged"),
        pytest.param(BY_TEMPLATE, PCI, {"facts": NO_NVML}, id="template-cannot-be-judged"),
        pytest.param(BY_TEMPLATE, PCI, {"policy": TYPO}, id="template-mistyped-and-undone"),
        pytest.param(SHARING, PRODUCT, {"facts": NO_NVML}, id="nvml-silent"),
        pytest.param(
            SHARING, PRODUCT, {"facts": facts_of("t4", gpu_device=instances())}, id="nvml-empty"
        ),
    ],
)
def test_a_held_change_is_still_held_after_a_time_of_not_knowing(edit, label, between):
    one = OneNode()
    before = one.node.labels[label]
    one.step(policy=edit)
    assert one.pending()[label] is Stage.BRAKE
    one.step(**between)
    assert one.step(T4, edit, wait=LONG)[label] == before
    assert one.pending()[label] is Stage.BRAKE


@pytest.mark.parametrize(
    ("edit", "label"),
    [(MISTAKE, PCI), (BY_TEMPLATE, PCI), (SHARING, PRODUCT)],
    ids=["rule", "template", "gpu-config"],
)
def test_an_edit_made_while_facts_are_unknown_is_held_when_they_return(edit, label):
    one = OneNode()
    before = one.node.labels[label]
    one.step(NO_NVML, edit)
    assert one.step(T4, wait=LONG)[label] == before


def test_a_broken_rule_does_not_blur_the_cause_of_other_changes():
    stuck = {"labelsTemplate": "a=b", "matchFeatures": match("usb.device", vendor="Exists")}
    blind = facts_of("t4", usb_device=unknown("cannot read"))
    one = OneNode(blind, rules(stuck, {"labels": {DRIVER: "@kernel.version.major"}}))
    before = one.node.labels[DRIVER]
    newer = Facts(blind | {"kernel.version": attributes(full="9.1.0", major="9", minor="1")})
    assert one.step(newer)[KERNEL] == "9.1.0"
    assert one.node.labels[DRIVER] == "9" != before
    edited = rules(stuck, {"labels": {DRIVER: "@kernel.version.minor"}})
    assert one.step(policy=edited, wait=LONG)[DRIVER] == "9"


CONTAINERS = Policy(Config(operator_labels=True))
GUESTS = Policy(Config(operator_labels=True, default_workload="vm-passthrough"))


@pytest.mark.parametrize("restarts", [False, True], ids=["same-master", "new-master"])
def test_an_edit_of_the_default_workload_does_not_evict_the_driver(restarts):
    one = OneNode(policy=CONTAINERS)
    if restarts:
        one.restart()
    one.step(policy=GUESTS, wait=LONG)
    assert one.node.labels[DRIVER] == "true"
    assert one.pending() == {DRIVER: Stage.BRAKE}


def test_a_nodes_own_choice_of_workload_flows():
    one = OneNode(policy=CONTAINERS)
    choice = {N + "gpu.workload.config": "vm-passthrough"}
    one.nodes["n"] = patched(one.node, {"metadata": {"labels": choice}})
    assert DRIVER not in one.step()


def from_file(value, place):
    return facts_of("t4", {"rack": value}, local_origin=attributes(rack=place))


@pytest.mark.parametrize(
    ("then", "at_once"),
    [
        pytest.param(from_file("old", "10-base:1"), "r7", id="an-earlier-file-shows"),
        pytest.param(from_file("r8", "20-site:4"), "r8", id="the-same-file-is-edited"),
        pytest.param(from_file("r8", "30-local:1"), "r8", id="a-later-file-overrides"),
    ],
)
def test_a_value_from_features_d_waits_only_if_it_falls_back(then, at_once):
    one = OneNode(from_file("r7", "20-site:1"))
    assert one.step(then, wait=9)[F + "rack"] == at_once
    assert one.step(wait=1)[F + "rack"] == then.attributes("local.label")["rack"]


def test_a_value_that_a_rule_overrode_waits_when_the_rule_stops_matching():
    override = {
        "labels": {N + "gpu.family": "x"},
        "matchFeatures": match("local.label", a="Exists"),
    }
    one = OneNode(facts_of("t4", {"a": "1"}), rules(override))
    assert one.step(T4, wait=9)[N + "gpu.family"] == "x"
    assert one.step(wait=1)[N + "gpu.family"] == "turing"


def named(name):
    (gpu,) = T4.instances("gpu.device")
    return facts_of("t4", gpu_device=instances({**gpu, "name": name}))


def test_an_illegal_key_does_not_freeze_what_a_template_gives():
    rule = on_gpus(labelsTemplate="model-NAME=true", labels={"two words": "true"})
    one = OneNode(named("a"), rules(rule))
    labels = one.step(named("b"), wait=LONG)
    assert (F + "model-a" in labels, F + "model-b" in labels) == (False, True)


GOOD = on_gpus(labelsTemplate="has-gpu=true", labels={"kernel": "@kernel.version.major"})


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param({"labelsTemplate": "has gpu=true"}, id="template-gives-an-illegal-key"),
        pytest.param({"matchFeatures": match("gpu.devcie", name="Exists")}, id="feature"),
        pytest.param({"matchFeatures": match("gpu.device", famliy="Exists")}, id="element"),
        pytest.param({"labels": {"kernel": "@kernel.verison.major"}}, id="referenced-feature"),
        pytest.param({"labels": {"kernel": "@kernel.version.majr"}}, id="referenced-element"),
    ],
)
def test_a_rule_that_is_mistyped_keeps_what_it_gave(edit):
    one = OneNode(policy=rules(GOOD))
    before = one.node.labels
    assert {F + "has-gpu", F + "kernel"} <= before.keys()
    assert one.step(policy=rules(GOOD | edit), wait=LONG) == before


def test_a_rule_on_a_third_partys_feature_is_no_typo():
    one = OneNode(facts_of("t4", acme_card=attributes(id="1")))
    one.step(policy=rules({"labels": {"a": "1"}, "matchFeatures": match("acme.card", id="Exists")}))
    assert F + "a" in one.node.labels
    assert F + "a" not in one.step(T4, wait=LONG)


@pytest.mark.parametrize(
    ("label", "emptied"),
    [
        ("storage-nonrotationaldisk", {"storage_block": instances()}),
        ("network-sriov.capable", {"network_device": instances(), "network_virtual": instances()}),
        ("memory-numa", {"memory_numa": attributes(node_count="0", is_numa="false")}),
    ],
)
def test_an_empty_folder_of_sysfs_is_unknown(label, emptied):
    one = OneNode(facts_of("h100"))
    assert F + label in one.step(facts_of("h100", **emptied), wait=LONG)
    assert ["is empty" in problem.message for problem in one.problems] == [True] * len(emptied)


def test_the_cost_of_finding_causes_does_not_grow_with_the_number_of_losses():
    one = OneNode(facts_of("a100-mig"), Policy(Config(mig_strategy="mixed")))
    one.restart()
    one.step(policy=replace(one.policy, config=Config()))
    assert len(one.pending()) == 11
    assert one.derivations <= 4
