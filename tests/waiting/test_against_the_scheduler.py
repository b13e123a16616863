"""Seeded random pods and nodes, on which `why` must agree with the real kube-scheduler.

Constraints between pods (pod affinity and topology spread) are left out, since `why` does not
weigh them. So are volumes and claims.
"""

import json
import random
from collections import Counter

import pytest

from tests.support.common import N, eventually
from tests.support.kube import NODES
from tests.support.pods import node_affinity
from tests.support.workloads import GPU, PRODUCT, TEAM, is_refused, workload

PODS = f"/api/v1/namespaces/{TEAM}/pods"
NAMES = [f"n{number}" for number in range(8)]
LABELS = {
    PRODUCT: ["Tesla-T4", "NVIDIA-L4", "NVIDIA-H100"],
    N + "gpu.memory": ["15360", "23034", "81559", "unknown"],
    "zone": ["a", "b", ""],
}
DEVICES = [GPU, GPU, GPU, N + "gpu.shared", N + "mig-1g.10gb"]
TAINTS = [
    {"key": GPU, "value": "present", "effect": "NoSchedule"},
    {"key": "team", "value": "speech", "effect": "NoExecute"},
    {"key": "spot", "effect": "PreferNoSchedule"},
]
TOLERATIONS = [
    {"operator": "Exists"},
    {"key": GPU, "operator": "Exists"},
    {"key": GPU, "operator": "Exists", "effect": "NoExecute"},
    {"key": "team", "value": "speech"},
    {"key": "team", "value": "vision"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def some(self, items, share):
        return [item for item in items if self.chance(share)]

    def labels(self, share):
        return {key: self.choice(LABELS[key]) for key in self.some(LABELS, share)}

    def add_node(self, kube, name):
        resources = {
            "cpu": self.choice(["3500m", "8", "32"]),
            "memory": self.choice(["16Gi", "17G", "128Gi"]),
            "pods": self.choice([2, 110, 110, 110]),
            "ephemeral-storage": "100Gi",
            self.choice(DEVICES): self.choice([0, 1, 4, 8, 8]),
        }
        kube.add_node(name, self.labels(0.85), taints=self.some(TAINTS, 0.2), **resources)
        if self.chance(0.1):
            kube.patch(f"{NODES}/{name}", {"spec": {"unschedulable": True}})

    def expression(self):
        key = self.choice(list(LABELS))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        if operator in ("Gt", "Lt"):
            return {"key": N + "gpu.memory", "operator": operator, "values": ["23034"]}
        values = self.sample(LABELS[key], 2) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    def term(self):
        term = {"matchExpressions": [self.expression() for _ in range(self.randint(0, 2))]}
        if self.chance(0.2):
            field = {"key": "metadata.name", "operator": self.choice(["In", "NotIn"])}
            term["matchFields"] = [field | {"values": [self.choice(NAMES)]}]
        return term

    def container(self, name):
        requests = {
            "cpu": self.choice(["100m", "0.5", "2", "4"]),
            "memory": self.choice(["64Mi", "1G", "8Gi", "16Gi"]),
            "ephemeral-storage": self.choice(["1Gi", "60Gi"]),
        }
        limits = {self.choice(DEVICES): str(self.choice([0, 1, 1, 2, 4, 9]))}
        resources = {
            "requests": {key: requests[key] for key in self.some(requests, 0.4)},
            "limits": limits if self.chance(0.45) else {},
        }
        if self.chance(0.15):
            resources["limits"]["cpu"] = "4"
        return {"name": name, "image": "c", "resources": resources}

    def pod(self):
        spec = {
            "containers": [self.container(f"c{n}") for n in range(self.choice([1, 1, 2]))],
            "initContainers": [
                self.container(name) | ({"restartPolicy": "Always"} if self.chance(0.5) else {})
                for name in self.some(["i0", "i1"], 0.2)
            ],
            "nodeSelector": self.labels(0.15),
            "tolerations": self.some(TOLERATIONS, 0.15),
        }
        if self.chance(0.2):
            protocol = self.choice(["TCP", "UDP"])
            port = {"containerPort": 80, "hostPort": 8080, "protocol": protocol}
            spec["containers"][0]["ports"] = [port]
        if self.chance(0.35):
            spec["affinity"] = node_affinity(*(self.term() for _ in range(self.randint(1, 2))))
        return spec


def scheduled(kube, manifest):
    """Gives the node that the scheduler binds a pod to, or None if it refuses the pod."""
    path = f"{PODS}/{kube.create(manifest)['metadata']['name']}"

    def decided():
        pod = kube.get(path)
        return (pod["spec"].get("nodeName") or is_refused(pod)) and pod

    return eventually(decided)["spec"].get("nodeName")


def wait_until_the_scheduler_knows(kube):
    """It hears of Nodes in order, so a pod on the last one shows that it has all the others."""
    kube.add_node("last", {"last": "true"}, pods=1)
    spec = {"containers": [{"name": "c", "image": "c"}], "nodeSelector": {"last": "true"}}
    kube.create(workload("Pod", "last", spec))
    eventually(lambda: kube.get(f"{PODS}/last")["spec"].get("nodeName"))


@pytest.mark.parametrize("seed", range(4))
def test_why_foretells_what_the_scheduler_does(cluster, kube, file, seed):
    dice, outcomes = Dice(seed), Counter()
    for name in NAMES:
        dice.add_node(kube, name)
    wait_until_the_scheduler_knows(kube)

    for number in range(60):
        manifest = workload("Pod", f"p{number}", dice.pod())
        path = file(json.dumps(manifest))
        (view,) = cluster.cli_json("why", "-f", path, status=(0, 1))["workloads"]
        free = view["room"]["free"] if view["matching"] else []

        node = scheduled(kube, manifest)

        assert node in (free or [None]), (manifest, view)
        outcome = "bound" if node else "no room" if view["matching"] else "no node suits"
        outcomes[outcome] += 1
        if not node:
            live = cluster.cli_json("why", f"p{number}", "-n", TEAM, status=1)["workloads"][0]
            assert (live["matching"], live["room"]) == (view["matching"], view["room"])
    assert min(outcomes[one] for one in ("bound", "no room", "no node suits")) >= 3, outcomes
