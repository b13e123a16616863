"""Many simulated agents in one process, each on its own connection, through the real uplink."""

import asyncio
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodefacts_agent.daemon.channel import Credentials
from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.uplink import Uplink
from nodefacts_core.base.text import timestamp
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.tokens import agent_token, create
from nodefacts_fakes.hardware.fleet_facts import describe, personalised, read_shape, shape_of
from nodefacts_runtime import open_files
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster, StrategicMerge, get
from nodefacts_runtime.serving.certificates import BUNDLE
from nodefacts_runtime.waiting import in_parallel

SIMULATED = "nodefacts.nfd.node.kubernetes.io/simulated"


class SimulatedAgent:
    def __init__(self, name: str, index: int, facts: Facts, outbox: Outbox) -> None:
        self.name, self.index, self.facts, self.outbox = name, index, facts, outbox
        self.credentials: Credentials | None = None
        self.uplink: Uplink | None = None
        self._task: asyncio.Task[None] | None = None
        self.refresh()

    @property
    def ready(self) -> bool:
        return bool(self._task and self.uplink and self.uplink.ready)

    def configure(self, settings: Settings) -> None:
        """A simulated agent's facts do not depend on the settings."""

    def refresh(self) -> None:
        self.outbox.publish(self.facts)

    def list_pods(self, is_for_a_fault: bool) -> None:
        """A simulated node has no kubelet."""

    def set_local_labels(self, labels: Mapping[str, str]) -> None:
        self.facts["local.label"] = ok(Feature(attributes=dict(labels)))
        self.refresh()

    def use_credentials_in(self, folder: Path) -> Credentials:
        self.credentials = Credentials(folder / BUNDLE, folder / f"{self.name}.token")
        return self.credentials

    def start(self, masters: Sequence[str]) -> None:
        self.stop()
        self.uplink = Uplink(masters, self.name, self.outbox, self, self.credentials)
        self._task = asyncio.create_task(self.uplink.run())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    def manifest(self) -> dict[str, Any]:
        """Return its Node, as large as a kubelet makes it."""
        node = node_manifest(self.name, describe(*shape_of(self.index)))
        node["metadata"]["labels"][SIMULATED] = "true"
        node["metadata"]["annotations"] = {
            "volumes.kubernetes.io/controller-managed-attach-detach": "true"
        }
        images = (f"registry.example/team/image-{number}" for number in range(20))
        node["status"]["images"] = [
            {"names": [f"{image}@sha256:{'0' * 64}", f"{image}:v1"], "sizeBytes": 10**9}
            for image in images
        ]
        node["status"]["conditions"] = _conditions()
        return node


async def simulated_agents(indexes: Iterable[int], prefix: str = "sim") -> list[SimulatedAgent]:
    open_files.raise_limit()  # Each agent is a socket.
    shapes: dict[tuple[int, int], tuple[Facts, Outbox]] = {}
    agents = []
    for index in indexes:
        if (shape := shape_of(index)) not in shapes:
            facts, outbox = shapes[shape] = await read_shape(*shape), Outbox()
            outbox.publish(facts)
        name, (facts, outbox) = f"{prefix}-{index:04}", shapes[shape]
        agents.append(SimulatedAgent(name, index, personalised(facts, name), outbox.fork()))
    return agents


class SimulatedFleet:
    def __init__(self, cluster: Cluster, agents: Sequence[SimulatedAgent]) -> None:
        self._cluster, self.agents = cluster, agents

    @classmethod
    async def build(cls, cluster: Cluster, count: int, prefix: str = "sim") -> "SimulatedFleet":
        return cls(cluster, await simulated_agents(range(count), prefix))

    @property
    def ready(self) -> int:
        return sum(agent.ready for agent in self.agents)

    async def register(self) -> None:
        await in_parallel(self.agents, lambda agent: register(self._cluster, agent.manifest()))

    async def issue_tokens(self, namespace: str, account: str, folder: Path) -> None:
        await create(
            self._cluster,
            f"/api/v1/namespaces/{namespace}/serviceaccounts",
            {"metadata": {"name": account}},
        )

        async def issue(agent: SimulatedAgent) -> None:
            token = await agent_token(self._cluster, namespace, account, agent.name)
            agent.use_credentials_in(folder).token_file.write_text(token)

        await in_parallel(self.agents, issue)

    async def follow_ca(self, namespace: str, name: str, folder: Path) -> None:
        """Keep the CA's file current, as the kubelet does with a mounted ConfigMap."""
        while True:
            with suppress(ApiError):
                found = await get(
                    self._cluster, f"/api/v1/namespaces/{namespace}/configmaps/{name}"
                )
                if bundle := (found or {}).get("data", {}).get(BUNDLE):
                    (folder / "draft").write_text(bundle)
                    (folder / "draft").replace(folder / BUNDLE)
            await asyncio.sleep(5 if (folder / BUNDLE).exists() else 0.2)

    def start(self, masters: Sequence[str]) -> None:
        for agent in self.agents:
            agent.start(masters)

    def stop(self) -> None:
        for agent in self.agents:
            agent.stop()

    async def keep_alive(self, period: float) -> None:
        """In each period, every agent sends a heartbeat and every kubelet a status update."""

        async def update(name: str) -> None:
            with suppress(ApiError):
                # A kubelet's patch is of this kind, which leaves others' conditions alone.
                status = StrategicMerge({"status": {"conditions": _conditions()}})
                await self._cluster.call(
                    "PATCH", f"{NODES}/{name}/status?fieldManager=kubelet", status
                )

        async with asyncio.TaskGroup() as tasks:
            while True:
                for agent in random.sample(self.agents, len(self.agents)):
                    await asyncio.sleep(period / len(self.agents))
                    agent.outbox.heartbeat()
                    tasks.create_task(update(agent.name))


def _conditions() -> list[dict[str, str]]:
    now = timestamp(time.time())
    kinds = {
        "MemoryPressure": "False",
        "DiskPressure": "False",
        "PIDPressure": "False",
        "Ready": "True",
    }
    return [
        {"type": kind, "status": state, "lastHeartbeatTime": now} for kind, state in kinds.items()
    ]
