"""Idle agents, ours and theirs at the same time, each reading a server's files every minute."""

import asyncio
import shutil
from pathlib import Path

from bench.cluster import BenchCluster, bench_cluster, cpu_seconds, megabytes, until
from bench.nfd import NO_PORT
from bench.ours import Figures
from bench.release import LAST_RELEASE, release_environment
from nodefacts_agent.nvml.loader import NAME
from nodefacts_core.base.errors import Failure
from nodefacts_core.health.label_names import HEALTH
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.fleet_facts import KERNEL_OPTIONS, SHAPES, build_shape
from nodefacts_fakes.hardware.folders import log_to_kernel, write_machine
from nodefacts_fakes.scenarios.lab import NAMESPACE
from nodefacts_runtime.kube.cluster import NFD_API, get

# nfd-worker reads /proc, /sys and /host-*. This gives it the server's, in a mount namespace.
_AS_IN_A_POD = """
cd "$1"; shift
for name in sys proc etc boot lib; do mv $name host-$name; done
for name in sys proc etc; do ln -s host-$name $name; done
for name in usr lib lib64 dev; do mkdir -p $name; mount --rbind /$name $name; done
exec chroot . /nfd-worker -kubeconfig=/kubeconfig "$@"
"""


async def measure(peers: Path | None, minutes: int) -> Figures:
    async with bench_cluster(6) as cluster:
        await cluster.give_identities()
        port = free_port()
        await cluster.start_leader(port)
        cpu, gpu, worker, gfd, today, released = (agent.name for agent in cluster.fleet.agents)
        running = {"agent": await _agent(cluster, cpu, port, _server(cluster, "agent", "cpu"))}
        old = release_environment(cluster.folder / "release", LAST_RELEASE)
        running["today"] = await _of_fake_gpus(cluster, today, port)
        running["released"] = await _of_fake_gpus(cluster, released, port, **old)
        if peers:
            mock = {"MOCK_NVML_CONFIG": str(peers / "mock-nvml.yaml")}
            root = _server(cluster, "gpu-agent", "h100")
            (root / "usr/lib64").mkdir(parents=True)
            shutil.copy(peers / NAME, root / "usr/lib64")
            running["gpu agent"] = await _agent(cluster, gpu, port, root, **mock)
            running["worker"] = _worker(cluster, worker, peers)
            flags = (f"--kubeconfig={cluster.plane.kubeconfig}", f"--node-name={gfd}")
            command: list[object] = [peers / "gpu-feature-discovery", *flags]
            running["gfd"] = cluster.start("gfd", command, LD_LIBRARY_PATH=str(peers), **mock)
            await until(lambda: "nvidia.com/gpu.count" in cluster.labels(gpu), patience=60)
        # Half a round, so that the time that is measured holds whole rounds and no start.
        await asyncio.sleep(30)
        if peers:
            await _check_worker(cluster, worker)
        before = {name: cpu_seconds(process) for name, process in running.items()}
        await asyncio.sleep(60 * minutes)
        figures = {}
        for name, process in running.items():
            process.check()
            figures[f"{name} cpu"] = (cpu_seconds(process) - before[name]) * 1000 / minutes
            figures[f"{name} rss"] = megabytes(process)
        return figures


def _server(cluster: BenchCluster, name: str, machine: str) -> Path:
    build_shape(SHAPES.index((machine, 0)), 0)[0].write_to(cluster.folder / name)
    log_to_kernel(cluster.folder / name, "Linux version 6.8.0")
    return cluster.folder / name


async def _agent(cluster: BenchCluster, node: str, port: int, root: Path, **env: str) -> Process:
    flags = (f"--root={root}", f"--http=127.0.0.1:{free_port()}")
    return await cluster.start_agent(node, [f"127.0.0.1:{port}"], *flags, **env)


async def _of_fake_gpus(cluster: BenchCluster, node: str, port: int, **env: str) -> Process:
    """Eight GPUs and eight ports behind PCIe switches give the health checks all their work."""
    flags = write_machine(cluster.folder / node, "h100-rdma", node)
    log_to_kernel(cluster.folder / node, "Linux version 6.8.0")
    agent = await cluster.start_agent(node, [f"127.0.0.1:{port}"], *flags, **env)
    await until(lambda: cluster.labels(node).get(HEALTH) == "ok", patience=60)
    return agent


def _worker(cluster: BenchCluster, node: str, peers: Path) -> Process:
    root = _server(cluster, "worker", "cpu")
    shutil.copy(peers / "nfd-worker", root)
    shutil.copy(cluster.plane.kubeconfig, root / "kubeconfig")
    isolated = ("unshare", "--map-root-user", "--mount", "sh", "-ec", _AS_IN_A_POD, "sh")
    command = [*isolated, root, NO_PORT, "-no-owner-refs"]
    return cluster.start("worker", command, NODE_NAME=node, KUBERNETES_NAMESPACE=NAMESPACE)


async def _check_worker(cluster: BenchCluster, node: str) -> None:
    found = await get(cluster.api, f"{NFD_API}/namespaces/{NAMESPACE}/nodefeatures/{node}")
    options = found and found["spec"]["features"]["attributes"].get("kernel.config")
    if not options or len(options["elements"]) != KERNEL_OPTIONS:
        raise Failure("nfd-worker has not reported the server's files, so it cannot be compared")
