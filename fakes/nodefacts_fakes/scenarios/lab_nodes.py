"""The lab's fake machines, each with its agent and its kubelet's socket."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec

from nodefacts_agent.signals.boot import BOOT_ID
from nodefacts_core.base.errors import Failure
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.health.life import State
from nodefacts_core.health.record import Record, read_record
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.ledger.cards import cards_in
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.pod_resources import serving_pods
from nodefacts_fakes.cluster.pods import PodStatuses
from nodefacts_fakes.cluster.processes import Process, nodefacts
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.damage import gpus_in, power_cycle
from nodefacts_fakes.hardware.folders import write_machine
from nodefacts_fakes.scenarios.lab_orders import ORDERS, Action, Order
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.nodes import read_node
from nodefacts_runtime.waiting import wait_at_most

_LOOK_AGAIN, _PATIENCE = 0.1, 60


class LabNodes:
    def __init__(self, folder: Path, api: Cluster, master: str, stack: AsyncExitStack) -> None:
        self._folder, self._api, self._master, self._stack = folder, api, master, stack
        self.pods = PodStatuses(api)
        self.agents: dict[str, Process] = {}
        self._machines: dict[str, str] = {}

    async def add(self, name: str, machine: str, labels: Mapping[str, str]) -> None:
        root = self._folder / "nodes" / name
        manifest = node_manifest(name, description(machine))
        manifest["metadata"]["labels"] |= labels
        await register(self._api, manifest)
        flags = write_machine(root, machine, name)
        await self._stack.enter_async_context(serving_pods(root, lambda: self.pods.gpus[name]))
        command = nodefacts(
            "agent", f"--master={self._master}", f"--node-name={name}", "--insecure", *flags
        )
        self.agents[name] = Process(command, self._folder / "logs" / f"{name}.log")
        self._stack.callback(self.agents[name].kill)
        self._machines[name] = machine

    def is_labelled(self, node: LabelledNode) -> bool:
        has_gpus = description(self._machines[node.name]).gpus
        return (HEALTH if has_gpus else f"{FEATURE}kernel-version.full") in node.labels

    async def take_orders(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_AGAIN)
            for path in sorted((self._folder / ORDERS).glob("[0-9]*.json")):
                try:
                    await self._carry_out(msgspec.json.decode(path.read_bytes(), type=Order))
                except (Failure, OSError) as error:
                    path.with_suffix(".failed").write_text(str(error))
                path.unlink()

    async def _carry_out(self, order: Order) -> None:
        match order.action:
            case Action.ADD:
                await self.add(order.node, order.machine, {})
            case Action.POWER_CYCLE:
                self.agents[order.node].kill()
                try:
                    power_cycle(self._folder / "nodes" / order.node, order.replaced)
                finally:
                    self.agents[order.node].start()
        if not await wait_at_most(self._until_reported(order.node), _PATIENCE):
            raise Failure(f"the agent of {order.node} has not reported; see {self._folder}/logs")

    async def _until_reported(self, name: str) -> None:
        root = self._folder / "nodes" / name
        boot = (root / BOOT_ID).read_text().strip()
        cards = {gpu.uuid for gpu in gpus_in(root) if gpu.uuid and not gpu.errors}
        while True:
            node = await read_node(self._api, name)
            record = read_record(node.annotations.get(HEALTH_RECORD))
            if self.is_labelled(node) and (record is None or _shows(record, boot, cards)):
                return
            self.agents[name].check()
            await asyncio.sleep(_LOOK_AGAIN)


def _shows(record: Record, boot: str, cards: set[str]) -> bool:
    """Whether the record is of this boot, and of a probe that has found these cards."""
    awaits_a_probe = cards and any(one.state is State.UNVERIFIED for one in record.faults)
    return record.boot == boot and cards <= cards_in(record).keys() and not awaits_a_probe
