"""Finding the pod templates in kinds that Kubernetes does not ship."""

import pytest

from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.templates import workloads_of

GPU = {"limits": {"nvidia.com/gpu": "1"}}


def pod(zone):
    return {"spec": {"nodeSelector": {"zone": zone}, "containers": [{"name": "c"}]}}


CASES = {
    "RayCluster": (
        {
            "headGroupSpec": {"template": pod("a")},
            "workerGroupSpecs": [{"groupName": "gpu", "template": pod("b")}],
        },
        {"headGroupSpec": "a", "workerGroupSpecs.gpu": "b"},
    ),
    "InferenceService": (
        {"predictor": {"nodeSelector": {"zone": "a"}, "model": {"resources": GPU}}},
        {"predictor": "a"},
    ),
    "MPIJob": (
        {"mpiReplicaSpecs": {"Launcher": {"template": pod("a")}, "Worker": {"template": pod("b")}}},
        {"mpiReplicaSpecs.Launcher": "a", "mpiReplicaSpecs.Worker": "b"},
    ),
    "JobSet": (
        {"replicatedJobs": [{"name": "w", "template": {"spec": {"template": pod("a")}}}]},
        {"replicatedJobs.w": "a"},
    ),
    "LeaderWorkerSet": (
        {"leaderWorkerTemplate": {"workerTemplate": pod("a")}},
        {"leaderWorkerTemplate.workerTemplate": "a"},
    ),
    "NeverSeen": ({"stages": [{"run": pod("a")}]}, {"stages.0.run": "a"}),
    "Flat": ({"nodeSelector": {"zone": "a"}, "resources": GPU}, {"": "a"}),
    "Certificate": ({"dnsNames": ["a"]}, {}),
    "ConfigMap": ({"template": pod("a")}, {}),
}


@pytest.mark.parametrize("kind", CASES)
def test_each_template_is_found_with_its_selector(kind):
    spec, zones = CASES[kind]
    found = workloads_of({"kind": kind, "metadata": {"name": "x"}, "spec": spec}, "f")
    assert {one.part: one.pod.spec.node_selector["zone"] for one in found} == zones


PATCH = '{"containers": [{"resources": {"limits": {"nvidia.com/gpu": "{{inputs.gpus}}"}}}]}'
ASKING = {
    "InferenceService": (
        {
            "predictor": {"model": {"resources": GPU}, "containers": [{"name": "c"}]},
            "explainer": {"art": {}},
        },
        {"predictor": True, "explainer": False},
    ),
    "Workflow": (
        {
            "templates": [
                {"name": "main", "steps": []},
                {"name": "plain", "container": {"image": "i"}},
                {"name": "script", "script": {"resources": GPU}},
                {"name": "patched", "container": {}, "podSpecPatch": PATCH},
            ]
        },
        {"templates.plain": False, "templates.script": True, "templates.patched": True},
    ),
    "SparkApplication": (
        {
            "driver": {"cores": "1"},
            "executor": {"gpu": {"name": "nvidia.com/gpu", "quantity": "1"}},
        },
        {"driver": False, "executor": True},
    ),
    "DynamoGraphDeployment": (
        {
            "w": {
                "resources": {"limits": {"gpu": "1"}},
                "extraPodSpec": {"nodeSelector": {"a": "b"}},
            }
        },
        {"w": True},
    ),
}


@pytest.mark.parametrize("kind", ASKING)
def test_each_pod_is_found_once_with_its_gpus(kind):
    spec, asks = ASKING[kind]
    found = workloads_of({"kind": kind, "metadata": {"name": "x"}, "spec": spec}, "f")
    assert [(w.part, "nvidia.com/gpu" in requests_of(w.pod.spec)) for w in found] == [*asks.items()]
