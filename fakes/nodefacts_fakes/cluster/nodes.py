"""The Node objects that a kubelet and a device plugin would register for fake machines."""

from typing import Any

from nodefacts_fakes.cluster.tokens import create
from nodefacts_fakes.hardware.catalog import Description
from nodefacts_runtime.kube.cluster import NODES, Cluster


def node_manifest(name: str, machine: Description) -> dict[str, Any]:
    resources = {
        "cpu": str(machine.sockets * machine.cores * machine.threads_per_core),
        "memory": f"{machine.memory_gib}Gi",
        "pods": "110",
        **machine.resources,
    }
    # The device plugin offers every GPU, but the labels count only the most numerous model.
    if machine.gpus:
        resources["nvidia.com/gpu"] = str(len(machine.gpus))
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64" if "flags" in machine.cpuinfo else "arm64",
    }
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready]},
    }


async def register(cluster: Cluster, manifest: dict[str, Any]) -> None:
    """Create a Node unless it exists."""
    if not await create(cluster, NODES, manifest):
        return
    # Admission taints every new Node as not ready, and no node controller runs here to lift it.
    path = f"{NODES}/{manifest['metadata']['name']}"
    taints = manifest.get("spec", {}).get("taints")
    await cluster.call("PATCH", path, {"spec": {"taints": taints}}, timeout=60)
