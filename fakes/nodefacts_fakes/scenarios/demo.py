"""The main job with no cluster: agent processes, gRPC and the master, on Nodes in memory."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nodefacts_core.base.errors import Failure, Problem
from nodefacts_core.health.faults import Fault
from nodefacts_core.health.label_names import HEALTH, REMEDY
from nodefacts_core.health.verdicts import Health
from nodefacts_fakes.cluster.memory import MemoryCluster
from nodefacts_fakes.cluster.nodes import node_manifest
from nodefacts_fakes.cluster.processes import Process, nodefacts
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import log_to_kernel, write_machine
from nodefacts_master.ingest.server import agent_service, grpc_server
from nodefacts_master.master import Master
from nodefacts_master.policy.files import PolicyFiles
from nodefacts_runtime.kube.access import Access

MACHINES = ("cpu", "t4", "a100", "h100", "gb200", "no-driver")
_EDITED = "h100-1"
_EDIT = {
    "nvidia.com/gpu.count": "1",
    "feature.node.kubernetes.io/pci-10de.present": None,
    "team": "ml",
}
_XID = "NVRM: Xid (PCI:0000:13:00): "
# What the driver logs when a GPU's firmware hangs, and what it logs after a reset.
_FAILURE = f"{_XID}119, Timeout after 6s of waiting for RPC response from GPU3 GSP!"
_RECOVERY = f"{_XID}154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
_PATIENCE = 120


@dataclass(frozen=True)
class Edit:
    node: str
    changes: dict[str, str | None]
    before: dict[str, str]
    after: dict[str, str]
    milliseconds: int


@dataclass(frozen=True)
class KernelMessage:
    """A message of the kernel, and what the Node then says."""

    message: str
    health: str
    remedy: str
    faults: Sequence[Fault]
    milliseconds: int


@dataclass(frozen=True)
class DemoResult:
    nodes: dict[str, dict[str, str]]
    problems: dict[str, tuple[Problem, ...]]
    edit: Edit
    # These are logged on the node that was edited.
    log: Sequence[KernelMessage]


async def run_demo() -> DemoResult:
    machines = {f"{machine}-1": machine for machine in MACHINES}
    cluster = MemoryCluster([node_manifest(n, description(m)) for n, m in machines.items()])
    master = Master(Access(cluster), PolicyFiles())

    def labels(name: str) -> dict[str, str]:
        return dict(cluster.nodes[name]["metadata"]["labels"])

    def all_labelled() -> bool:
        reports = master.fleet.reports().values()
        probing = any(report.facts["gpu.device"].pending for report in reports)
        return len(reports) == len(machines) and not probing and not master.queue

    async with AsyncExitStack() as stack:
        running = asyncio.create_task(master.run())
        stack.callback(running.cancel)
        await master.listed.wait()
        master.lead(True)
        port = await stack.enter_async_context(
            grpc_server(("127.0.0.1", 0), [agent_service(master.streams)], None)
        )
        logs = Path(stack.enter_context(TemporaryDirectory()))
        agents = []
        for name, machine in machines.items():
            flags = [f"--master=127.0.0.1:{port}", f"--node-name={name}"]
            flags += write_machine(logs / name, machine, name)
            agents.append(Process(nodefacts("agent", *flags, "--insecure"), logs / f"{name}.log"))
            stack.callback(agents[-1].kill)
        await _until(all_labelled, agents)
        nodes = {name: labels(name) for name in machines}

        started = time.monotonic()
        cluster.patch(_EDITED, {"metadata": {"labels": _EDIT}})
        await _until(lambda: nodes[_EDITED].items() <= labels(_EDITED).items(), agents)
        took = round((time.monotonic() - started) * 1000)
        before, after = (
            {k: has[k] for k in _EDIT if k in has} for has in (nodes[_EDITED], labels(_EDITED))
        )
        edit = Edit(_EDITED, _EDIT, before, after, took)
        problems = {name: one.problems for name, one in master.fleet.states.items() if one.problems}

        async def after_logging(message: str) -> KernelMessage:
            health, started = labels(_EDITED)[HEALTH], time.monotonic()
            log_to_kernel(logs / _EDITED, message)
            await _until(lambda: labels(_EDITED)[HEALTH] != health, agents)
            took, has = round((time.monotonic() - started) * 1000), labels(_EDITED)
            faults = (master.fleet.state(_EDITED).health or Health()).faults
            return KernelMessage(message, has[HEALTH], has.get(REMEDY, ""), faults, took)

        log = [await after_logging(message) for message in (_FAILURE, _RECOVERY)]
        return DemoResult(nodes, problems, edit, log)


async def _until(condition: Callable[[], bool], agents: Sequence[Process]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        for agent in agents:
            agent.check()
        if time.monotonic() > deadline:
            raise Failure(f"the demo made no progress in {_PATIENCE}s; is this machine overloaded?")
        await asyncio.sleep(0.002)
