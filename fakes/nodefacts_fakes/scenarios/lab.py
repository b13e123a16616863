"""A real control plane on loopback, with our components and some fake GPU nodes."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from nodefacts_core.base.errors import BadInput
from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_fakes.cluster.processes import Process, free_port, nodefacts
from nodefacts_fakes.scenarios.lab_clusters import LabCluster
from nodefacts_fakes.scenarios.lab_nodes import LabNodes
from nodefacts_fakes.scenarios.lab_orders import MARK, ORDERS
from nodefacts_master.ledger.crd import LEDGER_CRD
from nodefacts_master.policy.crds import NFD_CRDS
from nodefacts_placer.crds import PLACER_CRDS
from nodefacts_placer.webhook import CONFIGURATIONS
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.cluster import Cluster, get
from nodefacts_runtime.kube.crd import Schema, objects_path
from nodefacts_runtime.kube.nodes import list_nodes
from nodefacts_runtime.kube.target import Kubeconfig

NAMESPACE = "nodefacts"

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_CONFIG = """\
# The lab's master reads this file again whenever it changes.
enableTaints: true
health:
  taint: true
core:
  sleepInterval: 5s
# Removals wait for less time here than in a cluster, where these are 10s and 2m.
brake:
  settle: 3s
  confirm: 15s
"""


async def run_lab(
    folder: Path, cluster: LabCluster, dump: Path | None, on_ready: Callable[[], None]
) -> None:
    processes: list[Process] = []
    async with AsyncExitStack() as stack:

        def start(name: str, *arguments: object) -> None:
            processes.append(Process(nodefacts(*arguments), folder / "logs" / f"{name}.log"))
            stack.callback(processes[-1].kill)

        stack.enter_context(_claimed(folder, cluster))
        plane = stack.enter_context(ControlPlane(folder / "control-plane"))
        (folder / "bin" / "kubectl").symlink_to(binary("kubectl"))
        api = await stack.enter_async_context(connect(Kubeconfig(plane.kubeconfig)))
        await api.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        await install_crds(api, (*NFD_CRDS, *PLACER_CRDS, LEDGER_CRD))
        plane.start_scheduler()
        plane.start_controllers()
        processes += plane.processes.values()

        address, metrics = (f"127.0.0.1:{free_port()}" for _ in range(2))
        (folder / "metrics-address").write_text(f"{metrics}\n")
        (folder / "master-address").write_text(f"{address}\n")
        common = (f"--kubeconfig={plane.kubeconfig}", f"--namespace={NAMESPACE}", "--leader-elect")
        start(
            "master",
            "master",
            f"--listen={address}",
            f"--http={metrics}",
            "--insecure",
            f"--config={folder / 'config.yaml'}",
            f"--topology-map={folder / cluster.map_file}",
            *([f"--ibnetdiscover={dump}"] if dump else []),
            *common,
        )
        start("placer", "placer", f"--listen=127.0.0.1:{free_port()}", "--register", *common)
        machines = LabNodes(folder, api, address, stack)
        for name, node in cluster.nodes.items():
            await machines.add(name, node.machine, node.labels)
        while not await _is_ready(api, machines):
            for process in (*processes, *machines.agents.values()):
                process.check()
            await asyncio.sleep(0.2)

        plane.write_kubeconfig(folder / "kubeconfig", plane.token)
        stack.callback((folder / "kubeconfig").unlink, missing_ok=True)
        on_ready()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(machines.pods.run())
            tasks.create_task(machines.take_orders())
            while True:
                # Agents are not checked, since one may be stopped on purpose.
                for process in processes:
                    process.check()
                await asyncio.sleep(1)


async def install_crds(cluster: Cluster, definitions: Sequence[Schema]) -> None:
    for crd in definitions:
        await cluster.call("POST", CRDS, crd)
    for crd in definitions:
        while await get(cluster, objects_path(crd)) is None:
            await asyncio.sleep(0.05)


async def _is_ready(cluster: Cluster, machines: LabNodes) -> bool:
    async for node in list_nodes(cluster):
        if not machines.is_labelled(node):
            return False
    # Pods are refused until the controllers have made the namespace's service account.
    needed = (
        "/api/v1/namespaces/default/serviceaccounts/default",
        f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/nodefacts-master",
        f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/nodefacts-placer",
        f"{CONFIGURATIONS}/nodefacts-placer",
    )
    return all([await get(cluster, path) for path in needed])


@contextmanager
def _claimed(folder: Path, cluster: LabCluster) -> Iterator[None]:
    """A lab starts afresh, so it must be sure that what it clears away is an earlier lab's."""
    made = ("control-plane", "logs", "nodes", "bin", ORDERS)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        taken = [
            name
            for name in (*made, "kubeconfig", "master-address", "metrics-address")
            if os.path.lexists(folder / name)
        ]
        if taken and not (folder / MARK).exists():
            raise BadInput(
                f"{folder} holds {taken[0]} and is not a lab's folder; give --dir a new one"
            )
        mark = (folder / MARK).open("w")
    except OSError as error:
        raise BadInput(
            f"cannot use {folder}: {error.strerror}; give --dir another folder"
        ) from None
    with mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(
                f"a lab is running in {folder}; stop it, or give --dir another folder"
            ) from None
        (folder / "kubeconfig").unlink(missing_ok=True)
        for name in made:
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir()
        for name, text in (("config.yaml", _CONFIG), (cluster.map_file, cluster.topology_map)):
            if not (folder / name).exists():
                (folder / name).write_text(text)
        yield
