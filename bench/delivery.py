"""`outliers --expect` and `report` on a fleet in which every node has GPUs, ports and rails."""

import asyncio
import gc
import random
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

import msgspec
import yaml

from bench.cluster import BenchCluster, bench_cluster, megabytes, until, whole_command
from bench.fleet import NODES, keep_editing
from bench.ours import Figures
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.config.topology import KEY_SETS
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Instance, ok
from nodefacts_core.facts.settings import Settings
from nodefacts_core.fleet.good_node import from_good_node
from nodefacts_core.health.verdicts import Health
from nodefacts_core.ledger import episode
from nodefacts_core.ledger.retention import MOST_IN_ALL
from nodefacts_core.node.model import LabelledNode
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.fabric import Fabric
from nodefacts_fakes.hardware.fleet_facts import personalised
from nodefacts_fakes.hardware.sysfs import fake_machine
from nodefacts_fakes.scenarios.fleet import SimulatedAgent
from nodefacts_runtime.waiting import in_parallel

_RUNS, _RACK = 5, 18
_RACK_LABEL = "example.com/rack"
# The racks alternate between these.
_MACHINES = ("gb200-rdma", "h100-rdma")
# One node in fifty has one of these in one device: a feature, and other values for its elements.
_DEFECTS: tuple[tuple[str, Mapping[str, str]], ...] = (
    ("gpu.device", {"vbios": "96.00.30.00.01"}),
    ("gpu.device", {"ecc_enabled": "false"}),
    ("gpu.state", {"remap_failure": "true"}),
    ("network.adapter", {"firmware": "28.39.1002"}),
    ("network.infiniband", {"state": "DOWN"}),
    ("network.infiniband", {"rate": "200"}),
)


class Racks(NamedTuple):
    cluster: BenchCluster
    master: Process
    # The address at which that master answers queries.
    query: str
    expect: Path
    # Starts another replica, on the second address that the agents have.
    start_follower: Callable[[], Process]


@asynccontextmanager
async def racks_of(nodes: int, episodes: int = MOST_IN_ALL) -> AsyncIterator[Racks]:
    async with bench_cluster(nodes, _manifest) as cluster:
        expect, dump = cluster.folder / "expect", cluster.folder / "dump"
        await _deliver(cluster, expect, dump)
        await _fill_the_ledger(cluster, episodes)
        await cluster.give_identities()
        ports, query = (free_port(), free_port()), f"127.0.0.1:{free_port()}"
        wiring = f"--ibnetdiscover={dump}"
        master = await cluster.start_leader(ports[0], f"--query={query}", wiring)
        cluster.fleet.start([f"127.0.0.1:{port}" for port in ports])
        await cluster.all_released(master)
        await until(lambda: all(map(_is_placed, cluster.cache.items.values())), pause=1)
        gc.freeze()  # A pause of this process would count as the master's.
        yield Racks(cluster, master, query, expect, partial(cluster.start_master, ports[1], wiring))


async def measure(keep_page: Path | None) -> Figures:
    async with racks_of(NODES) as (cluster, master, query, expect, _):
        page = cluster.folder / "fleet.html"
        asking = (f"--master={query}", f"--kubeconfig={cluster.plane.kubeconfig}")
        questions = {
            "outliers --expect": (("outliers", f"--expect={expect}"), 1),
            "outliers of racks": (("outliers",), 1),
            "report": (("report", str(page)), 0),
            "report --expect": (("report", str(page), f"--expect={expect}"), 0),
        }
        before, figures = megabytes(master), {}
        repairs: list[float] = []
        editing = asyncio.create_task(keep_editing(cluster, repairs))
        for name, (words, status) in questions.items():
            times = [await whole_command(*words, *asking, status=status) for _ in range(_RUNS)]
            figures[name] = median(times)
        editing.cancel()
        if keep_page:
            shutil.copy(page, keep_page)
        return figures | {
            "page": page.stat().st_size / 1e6,
            "repair in report": quantiles(repairs, n=100, method="inclusive")[-1],
            "report growth": megabytes(master) / before,
        }


def _is_placed(node: LabelledNode) -> bool:
    return KEY_SETS["alibaba"][0] in node.labels


def _manifest(agent: SimulatedAgent) -> dict[str, Any]:
    node, rack = agent.manifest(), agent.index // _RACK
    node["metadata"]["labels"][_RACK_LABEL] = f"r{rack:03}"
    for part in ("capacity", "allocatable"):
        node["status"][part]["nvidia.com/gpu"] = "8" if rack % len(_MACHINES) else "4"
    return node


async def _deliver(cluster: BenchCluster, expect: Path, dump: Path) -> None:
    """Each rack has its own entry, its own leaves and its own NVLink domain."""
    good = [await Scanner(fake_machine(name)).read_everything(Settings()) for name in _MACHINES]
    rng, fabric, entries = random.Random(0), Fabric(), {}
    for agent in cluster.fleet.agents:
        rack = agent.index // _RACK
        facts = good[rack % len(good)]
        leaves = [f"r{rack:03}-leaf{rail}" for rail in range(len(facts.instances("health.port")))]
        if rack not in entries:
            view = from_good_node("", facts, Health(), f"{_RACK_LABEL}=r{rack:03}")
            entries[rack] = view["entry"] | {"nodes": _RACK}
            fabric.join(leaves, [f"spine{rack // 16}-{number}" for number in range(4)])
        if rng.random() < 0.002:
            leaves.reverse()
        fabric.plug(agent.name, leaves)
        agent.facts = _own(Facts(dict.fromkeys(FEATURES, ABSENT) | facts), agent, rng)
        agent.refresh()
    fabric.join(fabric.switches("spine"), ["core0", "core1"])
    expect.write_text(yaml.safe_dump({"expect": list(entries.values())}))
    dump.write_text("".join(fabric.records()))


def _own(shared: Facts, agent: SimulatedAgent, rng: random.Random) -> Facts:
    facts = personalised(shared, agent.name)
    domain = str(uuid.UUID(int=random.Random(agent.index // _RACK).getrandbits(128)))

    def change(name: str, values: Callable[[int], Instance]) -> None:
        listed = [{**one, **values(n)} for n, one in enumerate(facts.instances(name))]
        facts[name] = ok(replace(facts[name].feature or Feature(), instances=listed))

    change("gpu.fabric", lambda _: {"cluster_uuid": domain})
    change("network.infiniband", lambda _: {"node_guid": f"{rng.getrandbits(64):016x}"})
    dmi = {**facts.attributes("system.dmiid"), "product_serial": agent.name, "bios_version": "1.4"}
    facts["system.dmiid"] = ok(Feature(attributes=dmi))
    if rng.random() < 0.02:
        (name, defect), device = rng.choice(_DEFECTS), rng.randrange(4)
        change(name, lambda number: defect if number == device else {})
    return facts


async def _fill_the_ledger(cluster: BenchCluster, episodes: int) -> None:
    rng, now = random.Random(0), datetime.now(UTC).replace(microsecond=0)

    async def create(number: int) -> None:
        opened_at = now - timedelta(seconds=rng.randrange(3600, 80 * 86400))
        level, check = rng.choice((("fail", "xid"), ("warn", "slowdown"), ("warn", "pcie-width")))
        spec = episode.Spec(
            node=rng.choice(cluster.fleet.agents).name,
            check=check,
            level=level,
            remedy="inspect",
            opened_at=opened_at,
            devices=(episode.Card("gpu", "0000:10:00.0", "0"),),
        )
        status = episode.Status(episode.CLOSED, opened_at + timedelta(hours=1), "recovered")
        made = episode.Episode(episode.Metadata(f"past-{number}"), spec, status)
        header = {"apiVersion": episode.API_VERSION, "kind": episode.KIND}
        await cluster.api.call("POST", episode.PATH, header | msgspec.to_builtins(made), 60)

    await in_parallel(range(episodes), create)
