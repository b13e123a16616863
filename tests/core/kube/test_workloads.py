"""The pods that each kind of workload makes, and what they request."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.constraints import tolerates
from nodefacts_core.kube.objects import Taint
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.workloads import workload_of

TEMPLATE = {"template": {"spec": {}}}
SIDECAR = {"restartPolicy": "Always"}


def workload(kind, spec):
    return workload_of({"kind": kind, "spec": spec}, "f")


def cpu(amount, **more):
    return {"resources": {"requests": {"cpu": amount}, **more}}


@pytest.mark.parametrize(
    ("kind", "spec", "replicas"),
    [
        pytest.param("Deployment", TEMPLATE | {"replicas": "3"}, 3, id="replicas"),
        pytest.param("Job", TEMPLATE | {"completions": "8"}, 1, id="a-job-runs-one-by-default"),
        pytest.param("Job", TEMPLATE | {"parallelism": "8", "completions": "2"}, 2, id="few-left"),
        pytest.param("CronJob", {"jobTemplate": {"spec": TEMPLATE}}, 1, id="a-nested-template"),
        pytest.param("Rollout", TEMPLATE | {"replicas": "2"}, 2, id="a-custom-kind"),
        pytest.param("Deployment", TEMPLATE, 1, id="one-replica-by-default"),
    ],
)
def test_pods_at_a_time(kind, spec, replicas):
    assert workload(kind, spec).replicas == replicas


@pytest.mark.parametrize(
    ("kind", "host_network", "taint", "expected"),
    [
        pytest.param("DaemonSet", False, "unschedulable", True, id="a-daemon-passes-a-cordon"),
        pytest.param("Deployment", False, "unschedulable", False, id="others-do-not"),
        pytest.param("DaemonSet", False, "network-unavailable", False, id="pod-network"),
        pytest.param("DaemonSet", True, "network-unavailable", True, id="host-network"),
    ],
)
def test_tolerations_that_the_controller_adds(kind, host_network, taint, expected):
    spec = workload(kind, {"template": {"spec": {"hostNetwork": host_network}}}).pod.spec
    assert (
        tolerates(spec, Taint(key=f"node.kubernetes.io/{taint}", effect="NoSchedule")) is expected
    )


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        pytest.param({"nodeselector": {}}, "did you mean nodeSelector", id="wrong-case"),
        pytest.param({"affinity": {"nodeAfinity": {}}}, "mean nodeAffinity", id="a-misspelt-field"),
        pytest.param({"containers": [cpu("2 cores")]}, "use a quantity", id="not-a-quantity"),
        pytest.param({"nodeSelecter": {"a": "b"}}, "nodeSelector", id="a-wrong-letter"),
    ],
)
def test_mistakes_that_would_read_as_no_constraint(spec, hint):
    with pytest.raises(BadInput, match=hint):
        workload("Pod", spec)


@pytest.mark.parametrize(
    ("init", "main", "more", "millicores"),
    [
        pytest.param([], [cpu("1", limits={"cpu": "4"})], {}, 1000, id="the-request-not-the-limit"),
        pytest.param([cpu("3"), cpu("2")], [cpu("1")], {}, 3000, id="init-containers-take-turns"),
        pytest.param([cpu("3"), cpu("1") | SIDECAR], [cpu("1")], {}, 3000, id="a-later-sidecar"),
        pytest.param([cpu("1") | SIDECAR], [cpu("250m")], {}, 1250, id="a-sidecar-keeps-running"),
        pytest.param([], [cpu("1")], cpu("2"), 2000, id="the-pods-own-request-wins"),
    ],
)
def test_requests(init, main, more, millicores):
    spec = workload("Pod", {"initContainers": init, "containers": main, **more}).pod.spec
    assert requests_of(spec) == {"cpu": millicores, "pods": 1000}
