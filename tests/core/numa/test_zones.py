"""What each NUMA zone has left."""

import json
import os
from pathlib import Path

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.numa.fingerprint import PodId, fingerprint_of
from nodefacts_core.numa.kubelet_settings import topology_manager
from nodefacts_core.numa.objects import object_for
from nodefacts_core.numa.report import NumaReport, TopologyManager
from nodefacts_core.numa.zones import Device, MemoryBlock, NumaNode, Resources, zones_of

NODES = [
    NumaNode(0, frozenset({0, 1, 2}), (10, 40), {"memory": 120}),
    NumaNode(8, frozenset({3, 4, 5}), (40, 10), {"memory": 120}),
]
A, B = Device("gpu", "a"), Device("gpu", "b")
MEMORY = [MemoryBlock("memory", 100, (0,)), MemoryBlock("memory", 100, (8,))]
NO_CPU = {"cpu": (3, 0, 0)}
# It is a checkout of k8stopologyawareschedwg/podfingerprint.
UPSTREAM = Path(os.environ.get("PODFINGERPRINT_FOLDER", "/nonexistent"))


def resources(cpus=(), devices=None, memory=()):
    return Resources(frozenset(cpus), devices or {}, memory)


@pytest.mark.parametrize(
    ("allocatable", "given", "first", "second"),
    [
        pytest.param(resources(), resources(), NO_CPU, NO_CPU, id="no-manager-is-on"),
        pytest.param(
            resources([1, 2, 3, 4, 5]),
            resources([2, 3, 4]),
            {"cpu": (3, 2, 1)},
            {"cpu": (3, 3, 1)},
            id="reserved-and-exclusive-cpus",
        ),
        pytest.param(
            resources(devices={A: [0], B: [0]}),
            resources(devices={B: []}),
            {"gpu": (2, 2, 1)},
            NO_CPU,
            id="a-device-is-found-by-its-id",
        ),
        pytest.param(
            resources(devices={A: [0]}),
            resources(devices={B: [0]}),
            {"gpu": (1, 1, 1)},
            NO_CPU,
            id="a-pod-keeps-a-device-that-is-no-longer-allocatable",
        ),
        pytest.param(
            resources(devices={A: [0, 8]}),
            resources(devices={A: [0, 8]}),
            {"gpu": (1, 1, 0)},
            {"gpu": (1, 1, 0)},
            id="a-device-near-two-zones-is-taken-from-both",
        ),
        pytest.param(resources(devices={A: []}), resources(), NO_CPU, NO_CPU, id="near-no-zone"),
        pytest.param(
            resources(memory=MEMORY),
            resources(memory=[MemoryBlock("memory", 130, (8, 0))]),
            {"memory": (120, 100, 0)},
            {"memory": (120, 100, 70)},
            id="memory-across-zones-fills-the-lowest-first",
        ),
        pytest.param(
            resources(memory=MEMORY),
            resources(memory=[MemoryBlock("memory", 90, (0, 8)), MemoryBlock("memory", 60, (0,))]),
            {"memory": (120, 100, 0)},
            {"memory": (120, 100, 50)},
            id="memory-of-one-zone-is-counted-first",
        ),
        pytest.param(
            resources(memory=MEMORY),
            resources(memory=[MemoryBlock("memory", 500, (0, 3)), MemoryBlock("other", 1, (8,))]),
            {"memory": (120, 100, 0)},
            {"memory": (120, 100, 100)},
            id="more-than-there-is-never-goes-below-zero",
        ),
    ],
)
def test_amounts(allocatable, given, first, second):
    """Each amount is the capacity, what is allocatable, and what is available."""
    zones = zones_of(NODES, allocatable, given, ())
    found = [{name: tuple(rest) for name, *rest in zone.amounts} for zone in zones]
    assert found == [first, second]


def test_costs_name_the_zones_where_their_ids_have_gaps():
    zones = zones_of(NODES[::-1], resources(), resources(), ())
    _, second = object_for("n", "uid", NumaReport(zones)).zones
    assert second.name == "node-8"
    assert [(cost.name, cost.value) for cost in second.costs] == [("node-0", 40), ("node-8", 10)]


@pytest.mark.parametrize(
    ("policy", "scope", "name"),
    [
        ("none", "pod", "None"),
        ("single-numa-node", "container", "SingleNUMANodeContainerLevel"),
        ("single-numa-node", "pod", "SingleNUMANodePodLevel"),
        ("restricted", "container", "RestrictedContainerLevel"),
        ("best-effort", "pod", "BestEffortPodLevel"),
    ],
)
def test_the_policy_as_older_schedulers_read_it(policy, scope, name):
    report = NumaReport(manager=TopologyManager(policy, scope))
    assert object_for("n", "uid", report).topology_policies == (name,)


POLICY, SCOPE = "topologyManagerPolicy", "topologyManagerScope"


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        pytest.param([{}], {}, ("none", "container"), id="the-kubelets-defaults"),
        pytest.param(
            [{POLICY: "restricted", SCOPE: "pod"}, {POLICY: "best-effort"}],
            {},
            ("best-effort", "pod"),
            id="a-drop-in-wins",
        ),
        pytest.param(
            [{POLICY: "restricted"}],
            {"topology-manager-policy": "none", "topology-manager-scope": "pod"},
            ("none", "pod"),
            id="a-flag-wins",
        ),
        pytest.param([{POLICY: None, SCOPE: ""}], {}, ("none", "container"), id="empty-values"),
    ],
)
def test_the_kubelets_settings(files, flags, expected):
    assert topology_manager(files, flags) == expected


def test_a_policy_that_is_not_known_is_not_taken_for_none():
    with pytest.raises(BadInput, match="topologyManagerPolicy is 'strict'"):
        topology_manager([{POLICY: "strict"}], {})


def test_the_fingerprint_of_the_upstream_librarys_small_example():
    pods = [PodId(*pod.split("/")) for pod in ("ns1/n1", "ns1/n2", "ns2/n1", "ns3/n1", "ns3/n2")]
    assert fingerprint_of(pods) == fingerprint_of(pods[::-1]) == "pfp0v001b92008c14168b3a6"


@pytest.mark.skipif(not UPSTREAM.is_dir(), reason="PODFINGERPRINT_FOLDER is not set")
def test_the_fingerprint_of_the_upstream_librarys_large_example():
    listed = json.loads((UPSTREAM / "testdata/pods.json").read_text())
    pods = [PodId(pod["namespace"], pod["name"]) for pod in listed]
    assert fingerprint_of(pods) == "pfp0v001e477a4e3b2fc0ec6"
