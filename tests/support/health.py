"""A fake machine under the agent's checks and the master's planning, with a clock of ours."""

import copy
import shutil

import msgspec
import yaml

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.nvml import probe
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoNvml
from nodefacts_agent.reading.scanner import run_reader
from nodefacts_agent.signals.watch import HealthWatch
from nodefacts_agent.sources import FILE_SOURCES
from nodefacts_agent.sources.base import Absent
from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.model import Facts, ok
from nodefacts_core.facts.settings import Settings
from nodefacts_core.maintenance import approval
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.plan import plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_fakes.hardware.folders import log_to_kernel, reboot
from nodefacts_fakes.hardware.nvml import FakeNvml
from tests.support.common import F
from tests.support.planning import applied

GPU, NIC = "0000:13:00.0", "0000:1c:00.0"
PCI = "sys/bus/pci/devices"
PORT = "sys/class/infiniband/mlx5_0/ports/1"
_READ = (
    "gpu.pci",
    "gpu.machine",
    "accelerator.device",
    "amd.card",
    "network.infiniband",
    "network.adapter",
    "pci.device",
    "cpu.cpuid",
)


def xid(code, text="pid=42, name=python, something happened", slot="0000:13:00"):
    return f"NVRM: Xid (PCI:{slot}): {code}, {text}"


class Signals:
    """One life of an agent, as far as health goes: its real readers, without its event loop."""

    def __init__(self, root, clock):
        self.root, self.clock = root, clock
        self.watch = HealthWatch(Host(DiskTree(root)), clock)

    def read_files(self):
        host, facts = Host(DiskTree(self.root)), Facts()
        for reader in (
            *(one for source in FILE_SOURCES for one in source() if {*_READ} & {*one.features}),
            *self.watch.readers(),
        ):
            try:
                found = run_reader(reader, host, Settings())
            except Absent:
                continue
            facts |= {name: ok(feature) for name, feature in found.items()}
        return facts

    def read_without_probe(self):
        facts = self.read_files()
        self.watch.log.read_all()
        return Facts(facts | self.watch.log_sections(facts))

    def read(self, nvml):
        facts, outcome = self.read_without_probe(), NoNvml("nvmlInit answered DRIVER_NOT_LOADED")
        if nvml:
            outcome = msgspec.convert(probe.read(FakeNvml(copy.deepcopy(nvml))), Reading)
        return Facts(facts | self.watch.after_probe(outcome, facts, self.clock()))


class Rig:
    def __init__(self, machine):
        self.machine, self.root = machine, machine.root
        self.nvml = yaml.safe_load((self.root / "gpus.yaml").read_text())["nvml"]
        self.now, self.node, self.policy = 0.0, LabelledNode("node"), Policy()
        self.restart_agent()

    @property
    def gpu(self):
        """What NVML says of the GPU at the address GPU."""
        return self.nvml["devices"][3]

    def restart_agent(self):
        self.agent = Signals(self.root, lambda: self.now)

    def configure(self, text):
        self.policy = Policy(parse_config([("config", text.encode())])[0])

    def write(self, path, value):
        self.machine.write(path, f"{value}\n")

    def log(self, *messages):
        log_to_kernel(self.root, *messages)

    def remove(self, path):
        if (place := self.root / path).is_symlink():
            place.unlink()
        else:
            shutil.rmtree(place)

    def reboot(self):
        reboot(self.root)
        self.restart_agent()

    def accept(self):
        self.node = applied(approval.accept(self.node)[0])

    def poll(self, times=1, every=60):
        """Rounds of the agent, each planned and written. Returns the faults as (check, level)."""
        for _ in range(times):
            self.now += every
            self.facts = self.agent.read(self.nvml)
            self.desired = derive(
                Inputs(self.node, self.facts, self.policy, Engine(None), self.now)
            )
            self.plan = plan(self.desired)
            self.node = applied(self.plan)
        return {(fault.check, fault.level.value) for fault in self.faults}

    @property
    def faults(self):
        return self.desired.health.faults

    @property
    def labels(self):
        names = ("gpu-health", "gpu-remedy", "rdma-health")
        return tuple(self.node.labels.get(F + name) for name in names)
