"""The things that the soak does to a cluster. Each ends with everything running again."""

import asyncio
import json
import random
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from bench.cluster import RULES, BenchCluster, until
from bench.hardware import Hardware
from bench.referee import FOREIGN, SERIAL, Referee
from bench.workload import rule_object, wanted_by
from nodefacts_agent.sources.local import FOLDER
from nodefacts_core.config.cluster import DEFAULT_PROTECTED
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.node.outputs import Kind, taint_json
from nodefacts_fakes.cluster.faults import ApiProxy, InjectedFault, Relay
from nodefacts_fakes.cluster.processes import Process
from nodefacts_fakes.cluster.tokens import create
from nodefacts_fakes.scenarios.fleet import SimulatedAgent
from nodefacts_runtime.kube.cluster import NODES, ApiError

LEASE_SECONDS = 5
# The gate's waits are shorter than the defaults, so that the soak sees many of them end.
SETTLE_SECONDS, CONFIRM_SECONDS = 6, 12
# A label that only the configuration gives, and that it protects.
FROM_CONFIG = {f"{FEATURE}from-config": "true"}
CONFIG = {
    "enableTaints": True,
    # The soak breaks one card again and again, and takes a reboot for its repair.
    "health": {"conditions": True, "disabledChecks": ["repeated-fault"], "silence": "40s"},
    "watchTimeout": "5s",
    "core": {"sleepInterval": "1s"},
    "sources": {"custom": [{"name": "soak", "labels": FROM_CONFIG}]},
    "brake": {
        "settle": f"{SETTLE_SECONDS}s",
        "confirm": f"{CONFIRM_SECONDS}s",
        "protectedLabels": [*DEFAULT_PROTECTED, *FROM_CONFIG],
    },
    "leaderElection": {
        "leaseDuration": f"{LEASE_SECONDS}s",
        "renewDeadline": "4s",
        "retryPeriod": "500ms",
    },
}
# The machine of a real agent, whose files the soak moves about.
REAL_MACHINE = "real-gpu"
_LONGEST_ABSENCE = 3
_TAINT_ON_FAULT = Path(__file__).parents[1] / "deploy/examples/taint-on-fault.yaml"
_ADMISSION = "/apis/admissionregistration.k8s.io/v1"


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


def _with_fault_taint(rules: Any) -> Any:
    rules["spec"]["rules"] += yaml.safe_load(_TAINT_ON_FAULT.read_text())["spec"]["rules"]
    return rules


def _without_cards(agent: SimulatedAgent) -> SimulatedAgent:
    """A copy of the agent, which reports to nobody."""
    others = [one for one in agent.facts.instances("pci.device") if one["vendor"] != "10de"]
    pci = {"pci.device": ok(Feature(instances=others)), "gpu.pci": ok(Feature(instances=[]))}
    facts = Facts(agent.facts | pci | dict.fromkeys(NVML_FEATURES, ABSENT))
    return SimulatedAgent(agent.name, agent.index, facts, agent.outbox.fork())


class Faults:
    def __init__(
        self,
        cluster: BenchCluster,
        replicas: Sequence[Replica],
        real: Sequence[Process],
        referee: Referee,
        seed: int,
    ) -> None:
        self._cluster, self._replicas, self._real, self._referee = cluster, replicas, real, referee
        self._rng = random.Random(seed)
        self._serial = 0
        self._rule_keys: list[str] = []
        self.rules: Any = _with_fault_taint(rule_object(0))
        root = cluster.folder / REAL_MACHINE
        self.hardware = Hardware(cluster.fleet.agents, real[0], root, referee, self._rng)
        # Held by an accident that must know what else changes meanwhile.
        self.alone = asyncio.Lock()

    async def kill_master(self) -> None:
        for replica in self._rng.sample(self._replicas, self._rng.choice((1, 1, 2))):
            replica.process.kill()
            replica.process.start()

    async def freeze_master(self) -> None:
        await self._freeze(self._rng.choice(self._replicas).process, 1.5 * LEASE_SECONDS)

    async def restart_api_server(self) -> None:
        server = self._cluster.plane.processes["kube-apiserver"]
        server.kill()
        server.start()
        await asyncio.to_thread(self._cluster.plane.wait_until_ready)

    async def kill_agents(self) -> None:
        agents, process = self._some_agents(20), self._rng.choice(self._real)
        # A repair restarts the real agent too.
        async with self.alone:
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
                InjectedFault("^PATCH /api/v1/nodes", 409, self._rng.randrange(10)),
                InjectedFault("^GET .*watch=true", 410, self._rng.randrange(4)),
                *(InjectedFault(".", status, self._rng.randrange(10)) for status in (429, 500)),
            ]
            replica.proxy.cut()

    async def unplug_cards(self) -> None:
        agents = [agent for agent in self._some_agents(30) if agent.facts.instances("gpu.pci")]
        devices = (self._cluster.folder / REAL_MACHINE / "sys/bus/pci/devices").iterdir()
        cards = [one for one in devices if (one / "vendor").read_text().strip() == "0x10de"]
        async with self.alone:
            # Planning is done on copies, before any card goes. It is slow on a busy machine, and
            # an agent that was asked meanwhile would report an absence longer than the gate's wait.
            unplugged = [_without_cards(agent) for agent in agents]
            usual = await wanted_by(agents, self.rules)
            # A rule may give a label for the absence itself, which then goes with good cause.
            for name, wanted in (await wanted_by(unplugged, self.rules)).items():
                self._referee.retired.update(
                    k for _, k in wanted.outputs.keys() - usual[name].outputs
                )
            whole = {agent: agent.facts for agent in agents}
            for agent, twin in zip(agents, unplugged, strict=True):
                agent.facts = twin.facts
                agent.refresh()
            await self._move_away(cards)
            for agent, facts in whole.items():
                agent.facts = facts
                agent.refresh()

    async def hide_files(self) -> None:
        root = self._cluster.folder / REAL_MACHINE
        await self._move_away([root / self._rng.choice((f"{FOLDER}/site", FOLDER, "etc", "sys"))])

    async def remake_rule(self) -> None:
        api = self._cluster.api
        async with self.alone:
            await insist(lambda: api.call("DELETE", RULES))
            await asyncio.sleep(self._rng.uniform(0.2, _LONGEST_ABSENCE))
            await insist(lambda: create(api, RULES, self.rules))

    async def empty_config(self) -> None:
        path = self._cluster.folder / "config.yaml"
        path.write_text("")
        await asyncio.sleep(self._rng.uniform(1.5, _LONGEST_ABSENCE))
        path.write_text(json.dumps(CONFIG))

    async def restore_etcd(self) -> None:
        plane, cache = self._cluster.plane, self._cluster.cache
        async with self.alone:
            await self._catch_up()
            backup = dict(cache.items)
            await asyncio.to_thread(plane.back_up)
            await self.change_facts()
            await asyncio.sleep(self._rng.uniform(1, 4))
            self._referee.restored = backup
            plane.restore()
            await asyncio.to_thread(plane.wait_until_ready)
            await self._catch_up()
            self._referee.restored = {}

    async def refuse_label(self) -> None:
        """An admission policy refuses one new label, and all else must be written meanwhile."""
        api, key = self._cluster.api, f"fact-{self._next()}"
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["*"],
            "resources": ["nodes"],
        }
        has_it = f"metadata.?labels[?'{FEATURE}{key}'].hasValue()"
        check = f"!object.{has_it} || oldObject.{has_it}"
        objects = {
            f"{_ADMISSION}/validatingadmissionpolicies": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": check}],
            },
            f"{_ADMISSION}/validatingadmissionpolicybindings": {
                "policyName": "soak",
                "validationActions": ["Deny"],
            },
        }
        async with self.alone:
            for path, spec in objects.items():
                await insist(
                    partial(create, api, path, {"metadata": {"name": "soak"}, "spec": spec})
                )
            await asyncio.sleep(2)
            agents, beside = self._some_agents(10), f"fact-{self._next()}"
            for agent in agents:
                self._set_facts(agent, key, beside)
            await until(lambda: all(self._has(a.name, FEATURE + beside) for a in agents), 0.1, 120)
            for path in objects:
                await insist(partial(api.call, "DELETE", path))

    async def recreate_node(self) -> None:
        (agent,) = self._some_agents(1)
        await insist(
            lambda: self._cluster.api.call(
                "DELETE", f"{NODES}?fieldSelector=metadata.name%3D{agent.name}"
            )
        )
        # It keeps the taint that admission adds, since lifting that would race with the master.
        await insist(lambda: create(self._cluster.api, NODES, with_foreign_keys(agent)))

    async def edit_label(self) -> None:
        (agent,) = self._some_agents(1)
        key = self._rng.choice(
            (f"{FEATURE}kernel-version.full", "nvidia.com/gpu.count", "example.com/accelerator")
        )
        value = self._rng.choice((None, "edited"))
        node = self._cluster.cache.items.get(agent.name)
        if node and key in node.labels:
            self._referee.edits.append(key)
            serial = {SERIAL: str(len(self._referee.edits) - 1)}
            body = {"metadata": {"uid": node.uid, "labels": {key: value}, "annotations": serial}}
            with suppress(ApiError):
                await self._cluster.api.call("PATCH", f"{NODES}/{agent.name}", body)

    async def change_facts(self) -> None:
        for agent in self._some_agents(10):
            self._set_facts(agent, f"fact-{self._next()}")

    async def break_hardware(self) -> None:
        self.hardware.break_one()

    async def wrap_logs(self) -> None:
        self.hardware.wrap_logs()

    async def repair_hardware(self) -> None:
        self.hardware.repair(most=1)

    async def change_rule(self) -> None:
        self._referee.retired.update(self._rule_keys)
        key, self.rules = (
            f"example.com/rule-{self._next()}",
            _with_fault_taint(rule_object(self._serial)),
        )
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
        await insist(lambda: self._cluster.api.call("PATCH", f"{RULES}/site", self.rules))

    def _set_facts(self, agent: SimulatedAgent, *keys: str) -> None:
        self._referee.retired.update(FEATURE + key for key in agent.facts.attributes("local.label"))
        agent.set_local_labels(dict.fromkeys(keys, "true"))

    def _has(self, name: str, label: str) -> bool:
        node = self._cluster.cache.items.get(name)
        return node is not None and label in node.labels

    async def _catch_up(self) -> None:
        """Until the soak's own watch shows the cluster as it is now."""
        name, mark = self._cluster.fleet.agents[0].name, str(self._next())
        body = {"metadata": {"annotations": {"soak.example.com/mark": mark}}}
        await insist(lambda: self._cluster.api.call("PATCH", f"{NODES}/{name}", body))
        nodes = self._cluster.cache.items
        await until(
            lambda: name in nodes and nodes[name].annotations.get("soak.example.com/mark") == mark,
            0.1,
            120,
        )

    async def _move_away(self, paths: Sequence[Path]) -> None:
        moved = {path: path.rename(self._cluster.folder / f"away-{path.name}") for path in paths}
        await asyncio.sleep(self._rng.uniform(1, _LONGEST_ABSENCE))
        for path, away in moved.items():
            away.rename(path)

    def _next(self) -> int:
        self._serial += 1
        return self._serial

    def _some_agents(self, count: int) -> list[SimulatedAgent]:
        return self._rng.sample(self._cluster.fleet.agents, count)

    async def _freeze(self, process: Process, longest: float) -> None:
        process.popen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._rng.uniform(longest / 2, longest))
        process.popen.send_signal(signal.SIGCONT)
