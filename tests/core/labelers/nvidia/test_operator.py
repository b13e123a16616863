"""Reading the GPU Operator's pauses, and standing in for it."""

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts, unknown
from nodefacts_core.labelers.nvidia.operator import is_paused, operator_keys
from tests.support.common import N
from tests.support.wire import instances

ON, CARD = Config(operator_labels=True), instances({"class": "030200"})
CONTAINER = {"driver", "container-toolkit", "device-plugin", "gpu-feature-discovery", "client"}
CONTAINER |= {"dcgm", "dcgm-exporter", "node-status-exporter", "operator-validator"}
SANDBOX = {"sandbox-device-plugin", "sandbox-validator", "cc-manager", "client"}
PASSTHROUGH = SANDBOX | {"vfio-manager", "kata-manager"}
VGPU = SANDBOX | {"vgpu-manager", "vgpu-device-manager"}
MIG, WORKLOAD = {N + "mig.capable": "true"}, N + "gpu.workload.config"


@pytest.mark.parametrize(
    ("operand", "value", "expected"),
    [
        pytest.param("gpu-feature-discovery", "paused-for-mig-change", True, id="mig-change"),
        pytest.param("client", "true_paused-for-driver-upgrade", True, id="old-value-in-front"),
        pytest.param("gpu-feature-discovery", "false", False, id="opting-out-is-no-pause"),
        pytest.param("dcgm", "paused-for-mig-change", True, id="another-operands-pause"),
        pytest.param("dra-driver", "paused-for-driver-upgrade", True, id="the-dra-mode"),
        pytest.param("nvsm", "paused-for-mig-change", False, id="what-mig-manager-leaves-behind"),
        pytest.param("client", "false", True, id="nvsentinel-resets-a-gpu"),
    ],
)
def test_pauses(operand, value, expected):
    assert is_paused({f"{N}gpu.deploy.{operand}": value}) is expected


@pytest.mark.parametrize(
    ("labels", "operands"),
    [
        pytest.param({}, CONTAINER, id="containers-by-default"),
        pytest.param(MIG, CONTAINER | {"mig-manager"}, id="mig-capable"),
        pytest.param(MIG | {N + "vgpu.host-driver-version": "550"}, CONTAINER, id="vgpu-guest"),
        pytest.param(MIG | {WORKLOAD: "vm-passthrough"}, PASSTHROUGH, id="passthrough"),
        pytest.param({WORKLOAD: "vm-vgpu"}, VGPU, id="vgpu-host"),
        pytest.param({WORKLOAD: "vm"}, CONTAINER, id="an-invalid-workload-gives-the-default"),
        pytest.param({N + "gpu.deploy.operands": "false"}, set(), id="operands-are-off"),
    ],
)
def test_the_operands_of_a_gpu_node(labels, operands):
    expected = {N + "gpu.present", *(f"{N}gpu.deploy.{name}" for name in operands)}
    assert operator_keys(Facts({"gpu.pci": CARD}), ON, labels) == expected


@pytest.mark.parametrize(
    ("pci", "config", "expected"),
    [
        pytest.param(CARD, Config(), None, id="off-by-default"),
        pytest.param(instances(), ON, set(), id="no-card"),
        pytest.param(unknown("EIO"), ON, None, id="unreadable-pci-gives-no-opinion"),
    ],
)
def test_nodes_that_get_no_operands(pci, config, expected):
    assert operator_keys(Facts({"gpu.pci": pci}), config, {}) == expected
