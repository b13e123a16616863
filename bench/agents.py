"""Idle agents, ours and theirs at the same time, all reading this machine every minute."""

import asyncio
import time
from pathlib import Path

import psutil

from bench.nfd import NO_PORT
from bench.ours import Figures
from bench.stage import Stage, megabytes, stage, until
from nodefacts_fakes.lab import NAMESPACE
from nodefacts_fakes.processes import Process, free_port

# nfd-worker reads the host under /host-*. This gives it such a root, in a mount namespace.
_AS_IN_A_POD = """
root=$1; shift
for name in bin lib lib64 usr etc dev proc sys boot var "$@"; do
    case $name in -*) continue ;; esac
    [ -e "/$name" ] || continue
    for place in "$root/$name" "$root/host-$name"; do
        if [ -d "/$name" ]; then mkdir -p "$place"; else mkdir -p "${place%/*}"; touch "$place"; fi
        mount --rbind "/$name" "$place"
    done
done
kubeconfig=$1; shift
exec chroot "$root" "$@" -kubeconfig="$kubeconfig"
"""


async def measure(peers: Path | None, minutes: int) -> Figures:
    async with stage(4) as set_:
        await set_.give_identities()
        port = free_port()
        set_.start_master(port)
        await until(set_.ca_file.exists)
        cpu, gpu, worker, gfd = (agent.name for agent in set_.fleet.agents)
        running = {"agent": await _agent(set_, cpu, port)}
        if peers:
            mock = {
                "LD_LIBRARY_PATH": str(peers),
                "MOCK_NVML_CONFIG": str(peers / "mock-nvml.yaml"),
            }
            running["gpu agent"] = await _agent(set_, gpu, port, **mock)
            running["worker"] = _worker(set_, worker, peers)
            flags = (f"--kubeconfig={set_.plane.kubeconfig}", f"--node-name={gfd}")
            running["gfd"] = set_.start("gfd", [peers / "gpu-feature-discovery", *flags], **mock)
            await until(lambda: "nvidia.com/gpu.count" in set_.labels(gpu), patience=60)
        # Half a round, so that the time that is measured holds whole rounds and no start.
        await asyncio.sleep(30)
        before = {name: _cpu_seconds(process) for name, process in running.items()}
        await asyncio.sleep(60 * minutes)
        figures = {}
        for name, process in running.items():
            process.check()
            figures[f"{name} cpu"] = (_cpu_seconds(process) - before[name]) * 1000 / minutes
            figures[f"{name} rss"] = megabytes(process)
        return figures


async def _agent(set_: Stage, node: str, port: int, **env: str) -> Process:
    health = f"--http=127.0.0.1:{free_port()}"
    return await set_.start_agent(node, [f"127.0.0.1:{port}"], health, **env)


def _worker(set_: Stage, node: str, peers: Path) -> Process:
    isolated = ("unshare", "--map-root-user", "--mount", "sh", "-ec", _AS_IN_A_POD, "sh")
    places = (set_.folder / "worker-root", set_.plane.kubeconfig, peers / "nfd-worker")
    command = [*isolated, *places, NO_PORT, "-no-owner-refs"]
    return set_.start("worker", command, NODE_NAME=node, KUBERNETES_NAMESPACE=NAMESPACE)


def _cpu_seconds(process: Process) -> float:
    """With the children that it has waited for, such as NVML probes."""
    pid = process.popen.pid
    # Linux's clock for a process counts nanoseconds, where /proc has hundredths of a second.
    return time.clock_gettime(~pid << 3 | 2) + sum(psutil.Process(pid).cpu_times()[2:4])
