"""The things that the soak does to a cluster. Each ends with everything running again."""

import asyncio
import random
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bench.ledger import FOREIGN, SERIAL, Ledger
from bench.stage import RULES, Stage
from bench.workload import rule_object
from nodefacts_core.outputs import Kind, taint_json
from nodefacts_core.syntax import FEATURE
from nodefacts_fakes.faults import ApiProxy, Fault, Relay
from nodefacts_fakes.fleet import SimulatedAgent
from nodefacts_fakes.identities import create
from nodefacts_fakes.processes import Process
from nodefacts_master.kube.base import NODES, ApiError

LEASE_SECONDS = 5


@dataclass(frozen=True)
class Replica:
    process: Process
    # Between it and the API server, and between the agents and it.
    proxy: ApiProxy
    relay: Relay
    http: int


async def insist(request: Callable[[], Awaitable[object]]) -> None:
    """The API server may be restarting."""
    for _ in range(300):
        with suppress(ApiError):
            await request()
            return
        await asyncio.sleep(0.2)
    await request()


def with_foreign_keys(agent: SimulatedAgent) -> dict[str, Any]:
    node = agent.manifest()
    node["metadata"]["labels"] |= FOREIGN[Kind.LABEL]
    node["metadata"]["annotations"] |= FOREIGN[Kind.ANNOTATION]
    return node | {"spec": {"taints": [taint_json(*pair) for pair in FOREIGN[Kind.TAINT].items()]}}


class Mischief:
    def __init__(
        self,
        set_: Stage,
        replicas: Sequence[Replica],
        real: Sequence[Process],
        ledger: Ledger,
        seed: int,
    ) -> None:
        self._set, self._replicas, self._real, self._ledger = set_, replicas, real, ledger
        self._rng = random.Random(seed)
        self._serial = 0
        self._rule_keys: list[str] = []
        self.rules: Any = rule_object(0)

    async def kill_master(self) -> None:
        for replica in self._rng.sample(self._replicas, self._rng.choice((1, 1, 2))):
            replica.process.kill()
            replica.process.start()

    async def freeze_master(self) -> None:
        await self._freeze(self._rng.choice(self._replicas).process, 1.5 * LEASE_SECONDS)

    async def restart_api_server(self) -> None:
        server = self._set.plane.processes["kube-apiserver"]
        server.kill()
        server.start()
        await asyncio.to_thread(self._set.plane.wait_until_ready)

    async def kill_agents(self) -> None:
        agents, process = self._some_agents(20), self._rng.choice(self._real)
        process.kill()
        for agent in agents:
            agent.stop()
        await asyncio.sleep(self._rng.uniform(0, 2))
        process.start()
        for agent in agents:
            agent.start([replica.relay.address for replica in self._replicas])

    async def freeze_agents(self) -> None:
        for replica in self._replicas:
            replica.relay.flowing.clear()
        await self._freeze(self._rng.choice(self._real), 3)
        for replica in self._replicas:
            replica.relay.flowing.set()

    async def cut_connections(self) -> None:
        replica = self._rng.choice(self._replicas)
        self._rng.choice((replica.relay.cut, replica.proxy.cut, replica.proxy.go_deaf))()

    async def inject_errors(self) -> None:
        for replica in self._replicas:
            replica.proxy.faults[:] = [
                Fault("^PATCH /api/v1/nodes", 409, self._rng.randrange(10)),
                Fault("^GET .*watch=true", 410, self._rng.randrange(4)),
                *(Fault(".", status, self._rng.randrange(10)) for status in (429, 500)),
            ]
            replica.proxy.cut()

    async def recreate_node(self) -> None:
        (agent,) = self._some_agents(1)
        await insist(
            lambda: self._set.api.call(
                "DELETE", f"{NODES}?fieldSelector=metadata.name%3D{agent.name}"
            )
        )
        # It keeps the taint that admission adds, since lifting that would race with the master.
        await insist(lambda: create(self._set.api, NODES, with_foreign_keys(agent)))

    async def edit_label(self) -> None:
        (agent,) = self._some_agents(1)
        key = self._rng.choice(
            (f"{FEATURE}kernel-version.full", "nvidia.com/gpu.count", "example.com/accelerator")
        )
        value = self._rng.choice((None, "edited"))
        node = self._set.cache.nodes.get(agent.name)
        if node and key in node.labels:
            self._ledger.edits.append(key)
            serial = {SERIAL: str(len(self._ledger.edits) - 1)}
            body = {"metadata": {"uid": node.uid, "labels": {key: value}, "annotations": serial}}
            with suppress(ApiError):
                await self._set.api.call("PATCH", f"{NODES}/{agent.name}", body)

    async def change_facts(self) -> None:
        for agent in self._some_agents(10):
            self._ledger.retired.update(
                FEATURE + key for key in agent.facts.attributes("local.label")
            )
            agent.set_local_labels({f"fact-{self._next()}": "true"})

    async def change_rule(self) -> None:
        self._ledger.retired.update(self._rule_keys)
        key, self.rules = f"example.com/rule-{self._next()}", rule_object(self._serial)
        self._rule_keys = [key, f"{key}:NoSchedule"]
        ending = {"op": "InRegexp", "value": [f"{self._rng.randrange(10)}$"]}
        self.rules["spec"]["rules"].append(
            {
                "name": "passing",
                "labels": {key: "true"},
                "taints": [{"key": key, "effect": "NoSchedule"}],
                "matchFeatures": [
                    {"feature": "system.name", "matchExpressions": {"nodename": ending}}
                ],
            }
        )
        await insist(lambda: self._set.api.call("PATCH", f"{RULES}/site", self.rules))

    def _next(self) -> int:
        self._serial += 1
        return self._serial

    def _some_agents(self, count: int) -> list[SimulatedAgent]:
        return self._rng.sample(self._set.fleet.agents, count)

    async def _freeze(self, process: Process, longest: float) -> None:
        process.popen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._rng.uniform(longest / 2, longest))
        process.popen.send_signal(signal.SIGCONT)
