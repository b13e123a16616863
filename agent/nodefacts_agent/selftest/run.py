"""One self-test: a probe, nvidia-smi or a recording, and a second probe."""

import os
import time
from typing import TypedDict

from nodefacts_agent.nvml.features import UNSUPPORTED, failure
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.reading.scanner import Machine, Scanner
from nodefacts_agent.recordings.smi import Smi
from nodefacts_agent.selftest.comparison import FieldLine, Probes, compare
from nodefacts_agent.selftest.program import ask_smi
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.base.errors import Failure
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.settings import Settings
from nodefacts_core.version import VERSION

# A snapshot has made these up, or has left them out.
_NOT_IN_A_SNAPSHOT = ("uuid", "serial")


class Cost(TypedDict):
    seconds: float
    cpuSeconds: float


class SelftestView(TypedDict):
    version: str
    kernel: str
    driver: str
    gpus: list[str]
    # It is nvidia-smi or a recording.
    against: str
    fields: list[FieldLine]
    # The probe that an agent runs once a day also validates each infoROM.
    probe: Cost
    dailyProbe: Cost
    # Each says why the comparison is not whole.
    notes: list[str]


async def self_test(machine: Machine, recorded: Smi | None, is_snapshot: bool) -> SelftestView:
    scanner, settings = Scanner(machine), Settings()
    facts = Facts(await scanner.read_files(["gpu", "kernel"], settings))
    before, daily_cost = await _probed(scanner, facts, settings)
    launch = machine.find_nvml(machine.host(), True)
    libraries = launch.arguments if launch else ()
    smi, notes = (
        (recorded, []) if recorded else ask_smi(machine.host(), libraries, settings.probe_timeout)
    )
    if not smi.gpus():
        said = f'said "{smi.failure.strip()}"' if smi.failure else "names no GPU"
        source = "the recording of nvidia-smi" if recorded else "nvidia-smi"
        raise Failure(f"{source} {said}, so there is nothing to compare; try `nvidia-smi -q`")
    after, cost = await _probed(scanner, facts, settings)
    probes = Probes(before, after, facts.instances("gpu.pci"))
    try:
        rows = compare(probes, smi, _NOT_IN_A_SNAPSHOT if is_snapshot else ())
    except Unreadable as error:
        raise Failure(f"the probe cannot count the GPUs: {error}") from None
    for index, device in enumerate(before.devices):
        failed = (pair for pair in device.errors.items() if pair[1] not in UNSUPPORTED)
        notes += (f"GPU {index}: {failure(call, code)}" for call, code in failed)
    return {
        "version": VERSION,
        "kernel": facts.attributes("kernel.version").get("full", ""),
        "driver": before.driver_version or "",
        "gpus": [device.name or "a lost GPU" for device in before.devices],
        "against": "a recording" if recorded else "nvidia-smi",
        "fields": rows,
        "probe": cost,
        "dailyProbe": daily_cost,
        "notes": notes,
    }


async def _probed(scanner: Scanner, facts: Facts, settings: Settings) -> tuple[Reading, Cost]:
    started, used = time.monotonic(), _cpu_of_children()
    outcome = await scanner.read_nvml(facts, settings)
    if isinstance(outcome, Unreadable):
        raise Failure(f"the probe cannot read NVML: {outcome}")
    seconds, cpu = time.monotonic() - started, _cpu_of_children() - used
    return outcome, Cost(seconds=round(seconds, 2), cpuSeconds=round(cpu, 2))


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
