"""A fresh control plane with a fleet's Nodes, their kubelets' updates, and a watch on them."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from bench.crowd import Crowd, crowd_of
from bench.workload import RELEASE, rule_object
from nodefacts_core.base.errors import Failure
from nodefacts_core.node.model import LabelledNode
from nodefacts_fakes.cluster.accounts import as_in_a_pod
from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_fakes.cluster.nodes import register
from nodefacts_fakes.cluster.processes import Process, nodefacts, with_file_limit
from nodefacts_fakes.cluster.tokens import agent_token
from nodefacts_fakes.scenarios.fleet import SimulatedAgent, SimulatedFleet
from nodefacts_fakes.scenarios.lab import NAMESPACE, install_crds
from nodefacts_master.ledger.crd import LEDGER_CRD
from nodefacts_master.policy.crds import NFD_CRDS
from nodefacts_master.reconcile.node_cache import NodeCache
from nodefacts_runtime.kube.client import Api, connect
from nodefacts_runtime.kube.cluster import NFD_API, NODES, WatchSpec
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.waiting import in_parallel

RULES = f"{NFD_API}/nodefeaturerules"
# What 5,000 kubelets send at rest. Smaller fleets get the same load.
STATUS_UPDATES_PER_SECOND = 17
# The keys of Kubernetes itself, and the mark of a simulated Node.
NOT_OURS = ("kubernetes.io/", "node.kubernetes.io/", "nodefacts.")
_PATIENCE = 900


class BenchCluster:
    def __init__(
        self, plane: ControlPlane, api: Api, fleet: SimulatedFleet, stack: AsyncExitStack
    ) -> None:
        self.plane, self.api, self.fleet, self.folder = plane, api, fleet, plane.folder
        self.ca_file = self.folder / "agents/ca.crt"
        self._stack = stack
        self.watchers: list[Callable[[LabelledNode | None, LabelledNode | None], None]] = []
        self.cache = NodeCache(self._changed)
        self._release = 0

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)

    def start(self, name: str, command: list[object], **env: str) -> Process:
        process = Process(command, self.folder / f"{name}.log", env)
        self._stack.callback(process.kill)
        return process

    def start_master(self, port: int, *flags: str, kubeconfig: Path | None = None) -> Process:
        listen = f"--listen=127.0.0.1:{port}"
        command = nodefacts("master", listen, "--leader-elect", f"--namespace={NAMESPACE}", *flags)
        env: dict[str, str] = {}
        if kubeconfig:
            command.append(f"--kubeconfig={kubeconfig}")
        else:
            command, env = as_in_a_pod(command, self.plane, NAMESPACE)
        return self.start(f"master-{port}", with_file_limit(command), **env)

    async def start_leader(self, port: int, *flags: str, kubeconfig: Path | None = None) -> Process:
        """Returns once agents can dial. In a cluster too, their pods wait for the CA."""
        master = self.start_master(port, *flags, kubeconfig=kubeconfig)
        await until(lambda: "leader now" in master.output and self.ca_file.exists())
        return master

    async def start_agent(
        self, node: str, masters: Sequence[str], *flags: str, **env: str
    ) -> Process:
        token = self.folder / f"agents/{node}.token"
        token.write_text(await agent_token(self.api, NAMESPACE, "nodefacts-agent", node))
        identity = (f"--node-name={node}", f"--token-file={token}", f"--ca-file={self.ca_file}")
        addresses = (f"--master={address}" for address in masters)
        return self.start(node, nodefacts("agent", *addresses, *identity, *flags), **env)

    async def give_identities(self) -> None:
        await self.fleet.issue_tokens(NAMESPACE, "nodefacts-agent", self.folder / "agents")
        self.spawn(self.fleet.follow_ca(NAMESPACE, "nodefacts-ca", self.folder / "agents"))

    async def crowd(self, first: int = 0) -> Crowd:
        """The fleet's agents from this index on, in processes of their own."""
        indexes = range(first, len(self.fleet.agents))
        return await self._stack.enter_async_context(crowd_of(indexes, self.ca_file.parent))

    def labels(self, name: str) -> dict[str, str]:
        return dict(self.cache.items[name].labels)

    async def label(self, name: str, key: str, value: str | None) -> None:
        await self.api.call("PATCH", f"{NODES}/{name}", {"metadata": {"labels": {key: value}}}, 60)

    async def all_released(self, *needed: Process) -> None:
        """Until the whole fleet has the label of the last change of rules."""
        names, value = [agent.name for agent in self.fleet.agents], str(self._release)

        def done() -> bool:
            for process in needed:
                process.check()
            while names and self.cache.items[names[-1]].labels.get(RELEASE) == value:
                names.pop()
            return not names

        await until(done)

    async def change_rule(self) -> None:
        self._release += 1
        await self.api.call("PATCH", f"{RULES}/site", rule_object(self._release))

    async def requests(self, resource: str, matching: str) -> int:
        """By the API server's own count. `matching` is a pattern for the counter's labels."""
        text = (await self.api.call("GET", "/metrics", timeout=60)).decode()
        counters = re.findall(r"^apiserver_request_total\{(.*)\} (.*)", text, re.MULTILINE)
        return sum(
            int(float(value))
            for labels, value in counters
            if f',resource="{resource}"' in labels and re.search(matching, labels)
        )

    async def node_requests(self) -> int:
        """The kubelets' go to another endpoint."""
        return await self.requests("nodes", 'subresource="",verb="(?!LIST|WATCH)')

    def _changed(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        for watcher in self.watchers:
            watcher(before, after)


@asynccontextmanager
async def bench_cluster(
    nodes: int, manifest: Callable[[SimulatedAgent], Any] = SimulatedAgent.manifest
) -> AsyncIterator[BenchCluster]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="nodefacts-bench-")))
        (folder / "agents").mkdir()
        plane = stack.enter_context(ControlPlane(folder))
        api = await stack.enter_async_context(connect(Kubeconfig(plane.kubeconfig)))
        await api.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        await install_crds(api, (*NFD_CRDS, LEDGER_CRD))
        await api.call("POST", RULES, rule_object(0), timeout=60)
        fleet = await SimulatedFleet.build(api, nodes)
        await in_parallel(fleet.agents, lambda agent: register(api, manifest(agent)))
        made = BenchCluster(plane, api, fleet, stack)
        made.spawn(api.follow(WatchSpec(NODES, made.cache, lambda: (500, 300))))
        made.spawn(fleet.keep_alive(nodes / STATUS_UPDATES_PER_SECOND))
        stack.callback(fleet.stop)
        await made.cache.listed.wait()
        yield made


async def until(
    condition: Callable[[], object], pause: float = 0.02, patience: float = _PATIENCE
) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            code = getattr(condition, "func", condition).__code__
            raise Failure(f"{code.co_filename}:{code.co_firstlineno} was not true in {patience}s")
        await asyncio.sleep(pause)


async def timed(*steps: Awaitable[object]) -> float:
    started = time.monotonic()
    for step in steps:
        await step
    return time.monotonic() - started


def cpu_seconds(process: Process) -> float:
    """With the children that it has waited for, such as NVML probes."""
    pid = process.popen.pid
    # Linux's clock for a process counts nanoseconds, where /proc has hundredths of a second.
    return time.clock_gettime(~pid << 3 | 2) + sum(psutil.Process(pid).cpu_times()[2:4])


def megabytes(process: Process) -> float:
    """Resident, with its children."""
    parent = psutil.Process(process.popen.pid)
    return sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True))) / 1e6


async def whole_command(*words: str, status: int | None = 0) -> float:
    """Seconds for the whole command, from the start of its process to its last line.

    With no `status`, it may warn and exit 0 or 1, since that depends on the faults of the moment.
    """
    started = time.monotonic()
    command = await asyncio.create_subprocess_exec(
        *map(str, nodefacts(*words)), stdout=DEVNULL, stderr=PIPE
    )
    _, errors = await command.communicate()
    if status is None:
        errors = re.sub(rb"(?m)^warning: .*\n", b"", errors)
    if errors or command.returncode not in ((0, 1) if status is None else (status,)):
        raise Failure(f"{' '.join(words)} exited {command.returncode}: {errors.decode()}")
    return time.monotonic() - started
