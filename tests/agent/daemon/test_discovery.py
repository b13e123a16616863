"""Each signal that must wake a read or a probe, with the full poll out of the way."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from nodefacts.inputs.machine import open_machine
from nodefacts_agent.daemon import discovery, schedule
from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.triggers import driver_events, sources_for
from nodefacts_agent.nvml.fingerprint import driver_fingerprint
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.hardware.folders import log_to_kernel

MIG = "proc/driver/nvidia/capabilities/gpu0/mig"


class Agent(Outbox):
    """An agent's reading, with its polls and probes counted and the newest facts at hand."""

    def __init__(self, box):
        super().__init__()
        self.box, self.polls, self.probes, self.facts = box, 0, 0, None
        opened = open_machine("n", box.root, box.root / "gpus.yaml", None, ())

        def find(host, has_gpu):
            self.probes += 1
            return opened.find_nvml(host, has_gpu)

        # As with a real driver, an edit of what NVML answers gives no sign by itself.
        self.machine = replace(opened, find_nvml=find, nvml_fingerprint=driver_fingerprint)
        self.discovery = discovery.Discovery(self.machine, self)

    def publish(self, facts):
        self.facts = facts
        super().publish(facts)

    def heartbeat(self):
        self.polls += 1

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (self.facts and condition()):
                await asyncio.sleep(0.01)

    async def calm(self):
        """Until so many polls have passed with no probe that none can be under way."""
        for _ in range(20):
            probes, polls = self.probes, self.polls
            await self.until(lambda polls=polls: self.polls > polls + 30)
            if self.probes == probes and self.gpus() == 8:
                return
        pytest.fail("a calm machine is probed again and again")

    def gpus(self):
        return len(self.facts.instances("gpu.device"))

    def lose_a_gpu(self):
        with self.box.nvml() as nvml:
            nvml["devices"][0]["errors"] = {"nvmlDeviceGetName": "GPU_IS_LOST"}


@pytest.fixture
def running(box, monkeypatch):
    monkeypatch.setattr(schedule, "FULL_POLL_EVERY", 10**9)
    monkeypatch.setattr(discovery, "PROBE_PAUSE", 0)

    @asynccontextmanager
    async def start():
        machine = box("h100")
        log_to_kernel(machine.root, "Linux version 6.8.0")
        machine.write(f"{MIG}/gi1/access", "")
        (machine.root / "run/nvidia/validations").mkdir(parents=True)
        for name in ("current_link_width", "max_link_width"):
            (machine.cards()[0] / name).write_text("16\n")
        agent = Agent(machine)
        agent.discovery.configure(Settings(interval=0.01))
        task = asyncio.create_task(agent.discovery.run())
        try:
            with driver_events(agent.machine, agent.discovery.wake, lambda: None):
                await agent.until(lambda: agent.gpus() == 8)
                await agent.calm()
                yield agent
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    return start


def card(agent):
    return agent.box.cards()[0]


PROBE_SIGNALS = {
    "an-xid": lambda agent: log_to_kernel(
        agent.box.root, f"NVRM: Xid (PCI:{card(agent).name[:-2]}): 79, GPU has fallen off the bus."
    ),
    "a-dead-link": lambda agent: (card(agent) / "current_link_width").write_text("63\n"),
    "a-card-unbound": lambda agent: (card(agent) / "driver").unlink(),
    "a-card-gone": lambda agent: card(agent).rename(agent.box.root / "gone"),
    "a-udev-event": lambda agent: agent.discovery.wake(sources_for("pci", "/devices/pci0000:00")),
    "a-module": lambda agent: agent.discovery.wake(sources_for("module", "/module/nvidia")),
    "another-driver": lambda agent: agent.box.write("sys/module/nvidia/version", "999.1\n"),
    "the-drivers-gpus": lambda agent: agent.box.write("proc/driver/nvidia/gpus/x/information", ""),
    "driver-ready": lambda agent: agent.box.write("run/nvidia/validations/driver-ready", ""),
    "a-gpu-instance": lambda agent: agent.box.write(f"{MIG}/gi2/access", ""),
    "a-compute-instance": lambda agent: agent.box.write(f"{MIG}/gi1/ci0/access", ""),
    "the-log-is-gone": lambda agent: (agent.box.root / "dev/kmsg").unlink(),
    "the-master-asks": lambda agent: agent.discovery.refresh(),
}


@pytest.mark.parametrize("signal", PROBE_SIGNALS)
def test_a_signal_starts_a_probe(running, signal):
    async def run():
        async with running() as agent:
            agent.lose_a_gpu()
            await agent.calm()
            PROBE_SIGNALS[signal](agent)
            await agent.until(lambda: agent.facts.instances("gpu.lost"))
            # And while something is amiss, each poll probes.
            probes = agent.probes
            await agent.until(lambda: agent.probes > probes + 1)

    asyncio.run(run())


def test_the_full_poll_finds_what_gave_no_signal(running, monkeypatch):
    async def run():
        async with running() as agent:
            agent.lose_a_gpu()
            (card(agent) / "subsystem_device").write_text("0xbeef\n")
            await agent.calm()
            assert "beef" not in str(agent.facts.instances("pci.device"))
            monkeypatch.setattr(schedule, "FULL_POLL_EVERY", 10)
            await agent.until(lambda: agent.facts.instances("gpu.lost"))
            assert "beef" in str(agent.facts.instances("pci.device"))

    asyncio.run(run())


def add_like(folder, name):
    shutil.copytree(min(folder.iterdir()), folder / name, symlinks=True)


@pytest.mark.parametrize(
    ("change", "woken"),
    [
        pytest.param(
            lambda root: add_like(root / "sys/bus/pci/devices", "0000:ff:00.0"), (), id="pci"
        ),
        pytest.param(lambda root: add_like(root / "sys/block", "sdz"), (), id="a-disk"),
        pytest.param(
            lambda root: (root / "etc/os-release").write_text("ID=new\n"), (), id="the-os"
        ),
        pytest.param(
            lambda root: (min((root / "sys/block").iterdir()) / "queue/dax").write_text("1\n"),
            sources_for("block", "/devices/pci0000:00/block/sda"),
            id="an-event",
        ),
    ],
)
def test_a_quick_poll_gives_what_a_whole_read_gives(box, change, woken):
    async def run():
        root = box("h100").root
        machine = open_machine("n", root, None, None, ())
        scanner = Scanner(machine)
        before = await scanner.read_files(SOURCES, Settings())
        assert "pci.device" not in await scanner.read_files((), Settings(), SOURCES)
        change(root)
        after = before | await scanner.read_files(woken, Settings(), SOURCES)
        assert after != before
        assert after == await Scanner(machine).read_files(SOURCES, Settings())

    asyncio.run(run())
