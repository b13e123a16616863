"""Readings that count as unknown."""

import pytest

from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.planning.doubts import doubted, excess
from tests.support.common import F
from tests.support.wire import instances

ONE, NONE = instances({"name": "x"}), instances()
NO_NUMA = {"memory.numa": ok(Feature(attributes={"node_count": "0"}))}
NO_GPU = {"gpu.pci": ONE, "gpu.device": NONE}
VFIO = NO_GPU | {"gpu.pci": instances({"driver": "vfio-pci"})}
DISK = "storage-nonrotationaldisk"


@pytest.mark.parametrize(
    ("sections", "label", "feature", "expected"),
    [
        pytest.param({}, "pci-10de.present", "pci.device", True, id="pci-was-not-empty"),
        pytest.param({}, "gpu-pci", "gpu.device", True, id="empty-pci-keeps-gpu-labels-too"),
        pytest.param({"gpu.device": ONE}, "gpu-pci", "gpu.device", False, id="nvml-still-answers"),
        pytest.param({}, "memory-swap", "pci.device", False, id="a-host-that-never-had-pci"),
        pytest.param({"pci.device": ONE}, "gpu-pci", "gpu.pci", False, id="only-the-cards-went"),
        pytest.param({}, DISK, "storage.block", True, id="no-disk-at-all"),
        pytest.param({}, "network-sriov.capable", "network.device", True, id="no-interface"),
        pytest.param({"network.virtual": ONE}, "network-a", "network.device", False, id="loopback"),
        pytest.param(NO_NUMA, "memory-numa", "memory.numa", True, id="no-numa-node"),
        pytest.param(NO_GPU, "a", "gpu.device", True, id="nvml-lists-none-of-the-cards"),
        pytest.param(NO_GPU | {"gpu.lost": ONE}, "a", "gpu.device", False, id="nvml-says-lost"),
        pytest.param(VFIO, "a", "gpu.device", False, id="the-cards-are-passed-through"),
    ],
)
def test_empty_lists_that_are_doubted(sections, label, feature, expected):
    owned = Ownership({OutputKey(Kind.LABEL, F + label): ""})
    assert doubted(Facts(sections), owned, lambda _: True)[feature].blind is expected


def test_a_source_that_is_turned_off_is_not_doubted():
    owned = Ownership(
        {OutputKey(Kind.LABEL, F + "pci-10de.present"): "", OutputKey(Kind.LABEL, F + DISK): ""}
    )
    assert doubted(Facts(), owned, lambda _: False) == {}


@pytest.mark.parametrize(
    ("name", "most"),
    [pytest.param("network.lldp", 256, id="neighbours"), pytest.param("gpu.mig", 1024, id="mig")],
)
def test_the_limit_of_a_section(name, most):
    assert excess(name, Feature(instances=[{}] * most)) == ""
    assert f"the limit is {most:,}" in excess(name, Feature(instances=[{}] * (most + 1)))
