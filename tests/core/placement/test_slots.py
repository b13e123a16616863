"""The room on one node."""

import pytest

from nodefacts_core.kube.objects import PodSpec, SchedulableNode
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.slots import sites_for

GPU = "nvidia.com/gpu"
READY = [{"type": "Ready", "status": "True"}]
STATUS = {"allocatable": {GPU: "8", "cpu": "16", "pods": "110"}, "conditions": READY}


@pytest.mark.parametrize(
    ("limits", "used", "node", "expected"),
    [
        pytest.param([{GPU: "3"}], {}, {}, (2, ""), id="rounded-down"),
        pytest.param([{GPU: "1", "cpu": "5"}], {}, {}, (3, ""), id="the-scarcest-resource"),
        pytest.param([{GPU: "4"}, {GPU: "1"}], {}, {}, (2, ""), id="room-for-the-largest"),
        pytest.param([{GPU: "8"}], {GPU: 1000}, {}, (0, f"Insufficient {GPU}"), id="one-is-taken"),
        pytest.param([{GPU: "1"}], {GPU: 9000}, {}, (0, f"Insufficient {GPU}"), id="overcommitted"),
        pytest.param([{"a.io/b": "1"}], {}, {}, (0, "Insufficient a.io/b"), id="not-offered"),
        pytest.param([{GPU: "0"}], {"pods": 109_000}, {}, (1, ""), id="pods-are-counted-too"),
        pytest.param([{}], {}, {"spec": {"unschedulable": True}}, (0, "cordoned"), id="cordoned"),
        pytest.param([{}], {}, {"status": {}}, (0, "not Ready"), id="not-ready"),
    ],
)
def test_slots(limits, used, node, expected):
    pods = [convert({"containers": [{"resources": {"limits": x}}]}, PodSpec, "pod") for x in limits]
    nodes = [convert({"metadata": {}, "status": STATUS, **node}, SchedulableNode, "node")]
    (site,) = sites_for(pods, nodes, lambda _: used, ())
    assert (site.slots, site.cause) == expected
