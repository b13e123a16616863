"""The workloads of a busy cluster, with pods as large as controllers and kubelets make them."""

import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.waiting.roster import TEMPLATE_HASH
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.waiting import in_parallel

WORKLOADS, PODS_EACH, _TEAMS = 2000, 10, 50
IMAGE = f"{FEATURE}image"
_KINDS = ("Deployment",) * 7 + ("StatefulSet", "Job", "Job")
_SELECTED = (f"{GPU}.product", f"{GPU}.family", f"{FEATURE}kernel-version.major")


class TeamWorkload(NamedTuple):
    kind: str
    namespace: str
    name: str
    pod: dict[str, Any]
    # It is empty if its pods are Pending.
    homes: Sequence[str]


def workloads_for(nodes: Sequence[LabelledNode]) -> Iterator[TeamWorkload]:
    """One in ten can get no node, and one in a hundred selects the nodes' present image."""
    rng, on_gpus = random.Random(0), [node for node in nodes if _SELECTED[0] in node.labels]
    for number in range(WORKLOADS):
        like = rng.choice(on_gpus).labels
        selector = {key: like[key] for key in rng.sample(_SELECTED, rng.randint(0, 2))}
        limits = {"cpu": f"{rng.randint(1, 400)}0m", "memory": f"{rng.randint(1, 16)}Gi"}
        if number % 100 == 1:
            selector[IMAGE] = like[IMAGE]
        suiting = [node.name for node in on_gpus if selector.items() <= node.labels.items()]
        homes = rng.sample(suiting, PODS_EACH)
        if number % 20 == 0:
            selector[_SELECTED[0]], homes = f"NVIDIA-H{number}", []
        elif number % 20 == 10:
            limits[GPU], homes = "16", []
        kind, name = rng.choice(_KINDS), f"workload-{number}"
        pod = {"nodeSelector": selector, "containers": [_container(name, limits)]}
        if kind == "Job":
            pod["restartPolicy"] = "Never"
        yield TeamWorkload(kind, f"team-{number % _TEAMS}", name, pod, homes)


def _container(name: str, limits: dict[str, str]) -> dict[str, Any]:
    return {
        "name": "main",
        "image": f"registry.example/team/{name}:v1",
        "command": ["python", "-m", "serve", "--port=8080"],
        "env": [{"name": f"SETTING_{number}", "value": name} for number in range(8)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "resources": {"limits": limits},
    }


async def create_all(api: Api, workloads: Sequence[TeamWorkload]) -> None:
    """No controller runs, so this does what they and the kubelets would."""
    for team in sorted({one.namespace for one in workloads}):
        await api.call("POST", "/api/v1/namespaces", {"metadata": {"name": team}})
        accounts = f"/api/v1/namespaces/{team}/serviceaccounts"
        await api.call("POST", accounts, {"metadata": {"name": "default"}})
    await in_parallel(workloads, lambda one: _create(api, one))


async def _create(api: Api, workload: TeamWorkload) -> None:
    async def post(kind: str, meta: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
        """Returns the metadata that makes another object this one's own."""
        path = f"{KINDS[kind].api_path}/namespaces/{workload.namespace}/{KINDS[kind].plural}"
        made = msgspec.json.decode(
            await api.call("POST", path, {"metadata": meta, "spec": spec}, 60)
        )
        named = {"name": meta["name"], "uid": made["metadata"]["uid"], "controller": True}
        return {"ownerReferences": [{"apiVersion": made["apiVersion"], "kind": kind, **named}]}

    name, labels = workload.name, {"app": workload.name}
    spec: dict[str, Any] = {"template": {"metadata": {"labels": labels}, "spec": workload.pod}}
    if workload.kind != "Job":
        spec |= {"replicas": PODS_EACH, "selector": {"matchLabels": labels}}
    owned = await post(workload.kind, {"name": name}, spec)
    if workload.kind == "Deployment":
        name, labels = f"{name}-5d8f7c", labels | {TEMPLATE_HASH: "5d8f7c"}
        owned = await post("ReplicaSet", {"name": name, "labels": labels} | owned, spec)
    for number in range(PODS_EACH):
        node, pod = workload.homes[number] if workload.homes else "", f"{name}-{number}"
        await post(
            "Pod", {"name": pod, "labels": labels} | owned, workload.pod | {"nodeName": node}
        )
        path = f"/api/v1/namespaces/{workload.namespace}/pods/{pod}/status"
        await api.call("PATCH", path, {"status": _running(workload) if node else _REFUSED}, 60)


_REFUSAL = {"reason": "Unschedulable", "message": "0/5000 nodes are available."}
_REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", **_REFUSAL}]}


def _running(workload: TeamWorkload) -> dict[str, Any]:
    started, image = "2027-01-01T00:00:00Z", f"registry.example/team/{workload.name}"
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "name": "main",
        "image": f"{image}:v1",
        "imageID": f"{image}@sha256:{'0' * 64}",
        "containerID": f"containerd://{'0' * 64}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": started}},
    }
    return {
        "phase": "Running",
        "podIP": "10.0.0.1",
        "hostIP": "10.1.0.1",
        "startTime": started,
        "conditions": [
            {"type": one, "status": "True", "lastTransitionTime": started} for one in kinds
        ],
        "containerStatuses": [container],
    }
