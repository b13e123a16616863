"""The master's step over random readings, policy edits and restarts, on a fleet in memory.

The test keeps its own account of what is true, and judges every removal by that.
"""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts, Feature, ok, unknown
from nodefacts_core.maintenance.approval import approve
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import APPROVED
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import F
from tests.support.leader import Leader
from tests.support.planning import applied
from tests.support.wire import instances

SETTLE, CONFIRM, WINDOW, MINIMUM = 10, 120, 600, 3
NAMES = [f"n{number}" for number in range(6)]
CARD, FILE, RULED = F + "pci-10de.present", F + "file", F + "ruled"
RULES = parse_rules([{"name": "r", "labels": {"ruled": "true"}}], "rules", "r")
BRIDGE, GPU = {"vendor": "8086", "class": "0600"}, {"vendor": "10de", "class": "0302"}
ENGINE = Engine(render=None)

nodes = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3)
events = st.one_of(
    st.tuples(st.just("card"), nodes, st.sampled_from(["gone", "gone", "there", "unreadable"])),
    st.tuples(st.just("file"), nodes, st.booleans()),
    st.tuples(st.sampled_from(["rule", "pci_source"]), st.booleans()),
    st.tuples(st.just("wait"), st.sampled_from([1, 9, 10, 60, 119, 120, 120, 599, 700])),
    st.tuples(st.just("wait"), st.sampled_from([SETTLE, CONFIRM])),
    st.tuples(st.sampled_from(["restart", "restart", "approve"])),
)


class World:
    def __init__(self):
        self.now, self.nodes = 0, {name: LabelledNode(name) for name in NAMES}
        self.cards, self.files = dict.fromkeys(NAMES, "there"), dict.fromkeys(NAMES, True)
        self.has_rule = self.has_pci_source = True
        # For each node and label that should not be there, since when that has been so.
        self.absent_since, self.unapproved_losses = {}, []
        self.edit_policy()
        self.restart()
        self.reconcile()

    def card(self, names, state):
        self.cards |= dict.fromkeys(names, state)

    def file(self, names, is_there):
        self.files |= dict.fromkeys(names, is_there)

    def rule(self, exists):
        self.has_rule = exists
        self.edit_policy()

    def pci_source(self, is_on):
        self.has_pci_source = is_on
        self.edit_policy()

    def wait(self, seconds):
        self.now += seconds

    def restart(self):
        self.leader = Leader(self.nodes, self.now, ENGINE, {RULED: "default/storage"})

    def approve(self):
        self.nodes |= {name: applied(approve(node)[0]) for name, node in self.nodes.items()}
        for name in NAMES:
            self.leader.brake.set_holds(name, ())

    def edit_policy(self):
        config = Config(
            label_sources=("all",) if self.has_pci_source else ("all", "-pci"),
            brake_settle=SETTLE,
            brake_confirm=CONFIRM,
            brake_window=WINDOW,
            brake_minimum=MINIMUM,
        )
        self.policy = Policy(config, rule_objects={"r": RULES} if self.has_rule else {})

    def facts(self, name):
        pci = {
            "there": instances(BRIDGE, GPU),
            "gone": instances(BRIDGE),
            "unreadable": unknown(""),
        }
        local = Feature(attributes={"file": "true"} if self.files[name] else {})
        return Facts({"pci.device": pci[self.cards[name]], "local.label": ok(local)})

    def absent(self, name):
        """The labels that a node should not have, each with the least wait before it may go."""
        waits = {}
        if not self.has_pci_source:
            waits[CARD] = SETTLE
        elif self.cards[name] == "gone":
            waits[CARD] = CONFIRM
        if not self.files[name]:
            waits[FILE] = SETTLE
        if not self.has_rule:
            waits[RULED] = SETTLE
        return waits

    def reconcile(self):
        self.absent_since = {
            (name, label): self.absent_since.get((name, label), self.now)
            for name in NAMES
            for label in self.absent(name)
        }
        # As in a master, the brake counts only once every node has been planned.
        for is_complete in (False, True):
            for name in NAMES:
                self.reconcile_node(name, is_complete)

    def reconcile_node(self, name, is_complete):
        before = self.nodes[name]
        self.leader.report(name, self.facts(name), self.now)
        self.leader.reconcile(name, self.policy, self.now, is_count_complete=is_complete)
        for label in before.labels.keys() - self.nodes[name].labels.keys():
            if label in (CARD, FILE, RULED) and label not in before.annotations.get(APPROVED, ""):
                assert self.now - self.absent_since[name, label] >= self.absent(name)[label]
                self.unapproved_losses.append((self.now, name, label))
        # Additions never wait.
        for label in {FILE, RULED} - self.absent(name).keys():
            assert label in self.nodes[name].labels


def played(history):
    world = World()
    for event, *arguments in history:
        getattr(world, event)(*arguments)
        world.reconcile()
    return world


@settings(max_examples=60)
@given(st.lists(events, min_size=15, max_size=40))
def test_nothing_goes_early_no_window_passes_the_limit_and_what_is_gone_goes(history):
    world = played(history)
    for start, _, label in world.unapproved_losses:
        losers = {
            name
            for at, name, lost in world.unapproved_losses
            if lost == label and start <= at < start + WINDOW
        }
        assert label == FILE or len(losers) < MINIMUM
    for step in (lambda: world.wait(CONFIRM), world.approve):
        step()
        world.reconcile()
    for name, node in world.nodes.items():
        assert node.labels.keys().isdisjoint(world.absent(name))


def test_the_account_sees_removals_and_holds():
    history = []
    for name in NAMES[:4]:
        history += [("card", [name], "gone"), ("wait", CONFIRM), ("restart",)]
    world = played(history)
    assert Counter(label for _, _, label in world.unapproved_losses) == {CARD: 2}
    assert [name for name in NAMES if CARD in world.nodes[name].labels] == NAMES[2:]
