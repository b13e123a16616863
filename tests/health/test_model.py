"""Random lives of one machine, under the agent's signals and the master's own step."""

import os
import random
from collections import Counter
from dataclasses import replace

import yaml

from nodefacts_agent.daemon.probing import PAUSED
from nodefacts_agent.sources.base import NOT_YET
from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.baseline import read_baseline
from nodefacts_core.maintenance.approval import accept_faults
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import stored_health
from nodefacts_core.planning.health import record_to_hand_on
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.state import UNHEARD
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import ROOT, F, N
from tests.support.health import Signals, xid
from tests.support.leader import UNIX_TIME, Leader
from tests.support.planning import applied, patched
from tests.support.true_machine import SPARE_PORT, TrueMachine

SEEDS = int(os.environ.get("NODEFACTS_MODEL_SEEDS", "45"))
RULES = yaml.safe_load((ROOT / "deploy/examples/taint-on-fault.yaml").read_text())["spec"]["rules"]
POLICY = Policy(
    parse_config([("config", b"{enableTaints: true, health: {conditions: true}}")])[0],
    rule_objects={"site": parse_rules(RULES, "site", "site")},
)
PAUSE = N + "gpu.deploy.client"
FROM_NVML = ("bad rows", "ecc", "link")


class World:
    def __init__(self, root, seed):
        self.rng, self.story = random.Random(seed), []
        self.machine = TrueMachine(root, self.rng, reports_action=seed % 4 != 3)
        self.nodes = {"n": LabelledNode("n", "uid")}
        self.agent = self.master = None
        # These are the lines that the running agent has read, and that a master has been told of.
        self.read, self.told, self.loads = set(), set(), []
        self.start_master()
        self.start_agent()

    @property
    def node(self):
        return self.nodes["n"]

    def start_master(self):
        self.master = Leader(self.nodes, self.machine.now)
        self.look()

    def start_agent(self):
        """Its first report comes before it has read the log or probed."""
        self.machine.pass_time(0)
        self.agent, self.read = Signals(self.machine.root, lambda: self.machine.now), set()
        files = self.agent.read_files()
        files |= self.agent.watch.log_sections(files)
        self._report(Facts(files | dict.fromkeys(NVML_FEATURES, NOT_YET)))
        self.look()

    def wait(self, seconds, polls=1):
        for _ in range(polls):
            self.machine.pass_time(seconds)
            self.look()

    def look(self):
        if self.agent is None:
            return
        machine, is_paused = self.machine, not POLICY.settings(self.node).may_probe
        if is_paused:
            self.agent.watch.gpus.interrupt()
            facts = self.agent.read_without_probe() | dict.fromkeys(NVML_FEATURES, PAUSED)
        else:
            facts = self.agent.read(machine.nvml())
        self.read.update(range(machine.wrapped_at + 1, machine.lines + 1))
        if self.master is None:
            return
        self.told |= self.read
        for defect in machine.defects:
            if self._is_in_view(defect, is_paused):
                if defect.first_in_view is None:
                    defect.first_in_view = machine.now
                defect.was_seen |= machine.now - defect.first_in_view >= defect.wait
        self._report(Facts(facts))

    def _is_in_view(self, defect, is_paused):
        machine = self.machine
        if defect.line:
            return defect.line in self.read
        if defect.kind not in FROM_NVML:
            return True
        if defect.kind == "link" and len(machine.working_gpus()) < len(machine.gpus):
            return False
        return machine.is_driver_up and not is_paused and defect.device in machine.working_gpus()

    def _report(self, facts):
        if self.master:
            self.master.report("n", facts, self.machine.now)
            self.master.reconcile("n", POLICY, self.machine.now)
            self.check()

    def check(self):
        machine, node = self.machine, self.node
        for defect in machine.defects:
            if defect.was_seen and machine.now < defect.may_fade_at:
                assert node.labels[F + defect.label] == "degraded", (defect, self.story)
        if not machine.was_ever_broken:
            assert "degraded" not in node.labels.values(), self.story
            assert all(one.status != "False" for one in node.conditions.values()), self.story
            assert not node.taints, self.story

    def fault(self):
        # What breaks before it has ever been seen to work cannot be missed.
        links = read_baseline(stored_health(self.node.annotations).baseline).gpus.values()
        if self._has_baseline() and set(links) == {18}:
            self.story.append(self.machine.break_something())

    def reset(self):
        for address in self.machine.working_gpus() if self.machine.is_driver_up else ():
            self.machine.reset(address)

    def mend_ports(self):
        self.machine.mend_ports()

    def reboot(self, change=None):
        self.agent = None
        self.machine.pass_time(200)
        (change or (lambda: self.machine.reboot(replaces_cards=False)))()
        self.loads = []
        for defect in self.machine.defects:
            defect.first_in_view = None
        self.start_agent()
        self.wait(self.rng.choice([5, 100]), polls=2)
        if self.rng.random() < 0.8:
            self.loads.append(self.machine.load_driver())

    def swap(self):
        self.reboot(lambda: self.machine.reboot(replaces_cards=True))

    def resize(self):
        self.reboot(self.machine.resize)

    def reload_driver(self):
        """The driver cannot be unloaded while a card is lost or passed through."""
        machine = self.machine
        if machine.is_driver_up and len(machine.working_gpus()) < len(machine.drivers):
            return
        machine.unload_driver()
        self.wait(20, polls=self.rng.randrange(3))
        self.loads.append(machine.load_driver())

    def pause(self):
        value = None if PAUSE in self.node.labels else "false"
        self.nodes["n"] = patched(self.node, {"metadata": {"labels": {PAUSE: value}}})

    def wrap_log(self):
        self.machine.wrap_log()
        self.read.clear()

    def program_error(self):
        self.machine.log(xid(13, slot="0000:10:00"))

    def switch_restarts(self):
        """A port is down for 25 s, and the agent may restart meanwhile."""
        if not any(one.kind == "port down" for one in self.machine.defects):
            self.machine.set_port("mlx5_0", False)
            self.wait(5)
            self.rng.choice([self.start_agent, self.look])()
            self.wait(20)
            self.machine.set_port("mlx5_0", True)

    def things_show_for_a_moment(self):
        if self._has_baseline():
            self.machine.set_port(SPARE_PORT, True)
            self.machine.add_virtual_function()
            self.wait(1, polls=3)
            self.machine.set_port(SPARE_PORT, False)
            self.machine.remove_virtual_function()

    def _has_baseline(self):
        """The first complete reading is believed, whatever it holds."""
        record = stored_health(self.node.annotations).health or ""
        return f'"{self.machine.product}"' in record and '"unread"' not in record

    def pass_through(self):
        machine = self.machine
        if machine.is_driver_up and len(machine.working_gpus()) > 1:
            address = self.rng.choice(machine.working_gpus())
            for driver, seconds in (("", 10), ("vfio-pci", 100), ("", 5)):
                machine.bind(address, driver)
                self.wait(seconds, polls=2)
            machine.bind(address, "nvidia")

    def stop_agent(self):
        self.agent = None

    def stop_master(self):
        self.master = None

    def register_again(self):
        """It is the master's `Fleet` that hands the record on, so this stands in for it."""
        if self.master and self.agent:
            state = self.master.states["n"]
            record = state.remembered or record_to_hand_on(self.node)
            self.master.states["n"] = UNHEARD._replace(remembered=record)
            pause = {key: value for key, value in self.node.labels.items() if key == PAUSE}
            self.nodes["n"] = replace(LabelledNode("n", "uid"), labels=pause)

    def restart_alone(self):
        if self.agent and self.master:
            self.wait(15, polls=2)
            before = self.node
            for restart in self.rng.sample([self.start_agent, self.start_master], 2):
                restart()
                records = [stored_health(node.annotations) for node in (before, self.node)]
                assert self.node == before, (*records, self.story)

    def repair_everything(self):
        """Each defect gets its own remedy, so that a reboot does not hide what the others miss."""
        machine = self.machine
        self.start_master()
        self.start_agent()
        if PAUSE in self.node.labels:
            self.pause()
        self.mend_ports()
        self.reset()
        kinds = {one.kind for one in machine.defects}
        if kinds & {"bad rows", "gone"}:
            self.swap()
        elif kinds & {"off the bus", "sxid"}:
            self.reboot()
        if machine.defects or not machine.is_driver_up:
            self.reload_driver()
        self.look()
        # A driver that reports no recovery action leaves only the line of its loading as a sign.
        if self.loads and self.loads[-1] not in self.told and not machine.reports_action:
            self.nodes["n"] = applied(accept_faults(["xid"], UNIX_TIME + machine.now, self.node)[0])
        assert not machine.defects


HARMLESS = (
    *("reboot", "swap", "resize", "reload_driver", "pause", "pause", "wrap_log", "wrap_log"),
    *("program_error", "switch_restarts", "things_show_for_a_moment", "pass_through"),
    *("stop_agent", "start_agent", "start_agent", "stop_master", "start_master", "start_master"),
    *("register_again", "restart_alone", "restart_alone"),
)
OF_FAULTS = (*["fault"] * 7, "reset", "reset", "mend_ports")


def live(root, seed):
    """Returns the kinds of defect that had to be shown at some time."""
    world, seen = World(root, seed), set()
    rng, machine = world.rng, world.machine
    for _ in range(40):
        event = rng.choice(HARMLESS if seed % 3 == 0 else HARMLESS + OF_FAULTS)
        world.story.append(event)
        getattr(world, event)()
        world.wait(rng.choice([1, 1, 30, 300, 700]), polls=rng.choice([1, 2]))
        seen.update(one.kind for one in machine.defects if one.was_seen)
    world.story.append("repair_everything")
    world.repair_everything()
    world.wait(700, polls=4)
    node = world.node
    assert (node.labels[F + "gpu-health"], node.labels[F + "rdma-health"]) == ("ok", "ok"), (
        world.story
    )
    assert ({one.status for one in node.conditions.values()}, list(node.taints)) == ({"True"}, [])
    return seen


def test_a_machine_that_never_breaks_is_never_degraded(tmp_path):
    for seed in range(0, SEEDS, 3):
        assert live(tmp_path / str(seed), seed) == set()


def test_a_failure_that_was_seen_stays_until_its_repair(tmp_path):
    seeds = (seed for seed in range(SEEDS) if seed % 3)
    seen = Counter(kind for seed in seeds for kind in live(tmp_path / str(seed), seed))
    # Or the checks above would say little of some kind of defect.
    assert len(seen) == 9, seen
