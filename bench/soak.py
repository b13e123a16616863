"""`make soak`: faults in a seeded order, while a watch checks that nothing is lost."""

import asyncio
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import aiohttp
import click
import psutil

from bench.cluster import NOT_OURS, BenchCluster, bench_cluster, until
from bench.disruptions import Disruptions
from bench.faults import (
    CONFIG,
    CONFIRM_SECONDS,
    FROM_CONFIG,
    REAL_MACHINE,
    SETTLE_SECONDS,
    Faults,
    Replica,
    with_foreign_keys,
)
from bench.referee import FOREIGN, Referee
from bench.workload import wanted_by
from nodefacts import logs
from nodefacts_agent.sources.local import FOLDER
from nodefacts_core.base.errors import Failure
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.node.model import TRUE
from nodefacts_core.node.outputs import Kind
from nodefacts_fakes.cluster.faults import ApiProxy, Relay
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.processes import free_port
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import write_machine

_OUTAGES = (
    "freeze_master",
    "restart_api_server",
    "kill_agents",
    "freeze_agents",
    "cut_connections",
    "inject_errors",
    *("unplug_cards", "hide_files", "remake_rule", "empty_config", "restore_etcd", "refuse_label"),
    "slow_api_server",
)
# These end a master.
_RESTARTS = ("kill_master", "hand_over", "hand_over_slowly")
_CHANGES = (
    *("recreate_node", "change_rule", *("edit_label", "change_facts") * 5),
    *("break_hardware", "break_hardware", "wrap_logs", "repair_hardware"),
)
_REAL = {REAL_MACHINE: "h100", "real-cpu": "cpu"}
# A disruption can raise a master's memory by 15 MB for under a minute, which is about the whole
# allowance. So this check can fail although there is no leak.
_GROWTH = 1.1


@dataclass
class Outcome:
    referee: Referee = field(default_factory=Referee)
    done: Counter[str] = field(default_factory=Counter)
    # The larger master's megabytes, after each outage since masters were last killed.
    memory: list[float] = field(default_factory=list)


async def soak(seconds: float, seed: int, nodes: int = 200) -> Outcome:
    outcome = Outcome()
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(bench_cluster(nodes, with_foreign_keys))
        await cluster.give_identities()
        replicas = [await _replica(cluster, stack) for _ in range(2)]
        addresses = [replica.relay.address for replica in replicas]
        real = []
        for name, machine in _REAL.items():
            await register(cluster.api, node_manifest(name, description(machine)))
            flags = write_machine(cluster.folder / name, machine, name)
            (cluster.folder / name / FOLDER / "site").write_text("rack=r7\n")
            real.append(await cluster.start_agent(name, addresses, *flags))
        cluster.watchers.append(outcome.referee.judge)
        cluster.fleet.start(addresses)
        await cluster.all_released()

        injector = Faults(cluster, replicas, real, outcome.referee, seed)
        disruptions = Disruptions(cluster, replicas, injector, outcome.referee, seed)
        await _misbehave(injector, disruptions, replicas, outcome, seconds, seed)
        for replica in replicas:
            replica.proxy.faults.clear()
        injector.hardware.repair(most=nodes)
        outcome.referee.violations += await _unsettled(cluster, injector, replicas)
        for process in (*real, *(replica.process for replica in replicas)):
            process.check()
            if "Traceback" in process.output:
                outcome.referee.violations.append(process.output.partition("Traceback")[2][:3000])
    return outcome


async def _replica(cluster: BenchCluster, stack: AsyncExitStack) -> Replica:
    port, http, config = free_port(), free_port(), cluster.folder / "config.yaml"
    config.write_text(json.dumps(CONFIG))
    proxy = await stack.enter_async_context(ApiProxy(cluster.plane).running())
    kubeconfig = cluster.plane.write_kubeconfig(
        cluster.folder / str(port), cluster.plane.token, proxy.url
    )
    process = cluster.start_master(
        port, f"--config={config}", f"--http=127.0.0.1:{http}", kubeconfig=kubeconfig
    )
    return Replica(process, proxy, await stack.enter_async_context(Relay(port).running()), http)


async def _misbehave(
    injector: Faults,
    disruptions: Disruptions,
    replicas: list[Replica],
    outcome: Outcome,
    seconds: float,
    seed: int,
) -> None:
    async def do(name: str) -> None:
        await getattr(injector if hasattr(injector, name) else disruptions, name)()
        outcome.done[name] += 1

    async def changes() -> None:
        rng = random.Random(seed)
        while not finished.is_set():
            for name in rng.sample(_CHANGES, len(_CHANGES)):
                async with injector.alone:
                    await do(name)
                await asyncio.sleep(rng.uniform(0, 1))

    rng, started, finished = random.Random(seed), time.monotonic(), asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(changes())
        while (passed := (time.monotonic() - started) / seconds) < 1:
            # Later, the masters are left alive, so that a leak has time to show.
            deck = [*_OUTAGES, *_RESTARTS] if passed < 0.4 else _OUTAGES
            for name in rng.sample(deck, len(deck)):
                await do(name)
                await asyncio.sleep(rng.uniform(1, 6))
                for replica in replicas:
                    # A master that cannot reach the API server at its start exits, to be restarted.
                    if replica.process.popen.poll() == 1:
                        replica.process.start()
                if passed >= 0.4:
                    # Without the template process, which comes and goes.
                    with suppress(psutil.Error):
                        sizes = (
                            psutil.Process(r.process.popen.pid).memory_info().rss for r in replicas
                        )
                        outcome.memory.append(max(sizes) / 1e6)
        finished.set()


async def _unsettled(cluster: BenchCluster, injector: Faults, replicas: list[Replica]) -> list[str]:
    """What still differs from the plan once the cluster has been left in peace."""
    agents = cluster.fleet.agents
    plans = await wanted_by(agents, injector.rules)

    def differences() -> Iterator[str]:
        for name, node in cluster.cache.items.items():
            statuses = [condition.status for condition in node.conditions.values()]
            if HEALTH in node.labels and (node.labels[HEALTH], statuses) != ("ok", [TRUE]):
                yield f"{name} is {node.labels[HEALTH]} after its repair, with {statuses}"
        for name, wanted in plans.items():
            for kind in (Kind.LABEL, Kind.TAINT):
                has = cluster.cache.items[name].values(kind) if name in cluster.cache.items else {}
                kept = {k: v for k, v in has.items() if not k.startswith(NOT_OURS)}
                others = FOREIGN[kind] | FROM_CONFIG if kind is Kind.LABEL else FOREIGN[kind]
                planned = wanted.values(kind) | others
                if missing := planned.items() - kept.items():
                    yield f"{name} lacks what its plan gives: {sorted(missing)}"
                if extra := kept.items() - planned.items():
                    yield f"{name} has what its plan does not give: {sorted(extra)}"

    with suppress(Failure):
        await until(lambda: cluster.fleet.ready == len(agents) and not any(differences()), 0.5, 120)
    found = list(differences())
    in_use = len({digest for agent in agents for digest in agent.outbox.contents})
    # The real agents' sections are not counted here, so they are allowed for.
    most = in_use + len(_REAL) * len(FEATURES)
    async with aiohttp.ClientSession() as session:
        pages = [
            await (await session.get(f"http://127.0.0.1:{r.http}/metrics")).text() for r in replicas
        ]
    held = sum(
        float(re.findall(r"^nodefacts_sections (.*)", page, re.MULTILINE)[0]) for page in pages
    )
    if not in_use <= held <= most:
        found.append(f"the masters hold {held:.0f} sections, while {in_use} to {most} are in use")
    return found


@click.command()
@click.option("--minutes", type=click.FloatRange(0.1), default=20, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
def main(minutes: float, seed: int) -> None:
    """Run 200 agents and two masters through faults. The exit status is 1 if anything is lost."""
    logs.set_up("brief", "error")
    outcome = asyncio.run(soak(minutes * 60, seed))
    faults, third = outcome.referee.violations, len(outcome.memory) // 3
    click.echo(", ".join(f"{name} {count}" for name, count in sorted(outcome.done.items())))
    click.echo(f"The gate's waits were shortened to {SETTLE_SECONDS}s and {CONFIRM_SECONDS}s")
    click.echo(
        f"{len(outcome.referee.ever_broken)} nodes were broken, and a condition turned False "
        f"{outcome.referee.condemned} times"
    )
    if third:
        early, late = max(outcome.memory[:third]), max(outcome.memory[-third:])
        click.echo(f"Master RSS at most {early:.0f} MB early in its life, and {late:.0f} MB late")
        if late > _GROWTH * early:
            faults.append("memory is not flat")
    click.echo(f"{outcome.referee.changes:,} changes of Nodes were checked; {len(faults)} faults")
    for fault in faults[:50]:
        click.echo(fault)
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
