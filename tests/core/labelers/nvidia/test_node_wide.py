"""Driver, mode, clique and vGPU."""

import pytest

from nodefacts_core.config.device_plugin import GpuConfig, Sharing
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.labelers.base import Label
from nodefacts_core.labelers.nvidia.node_wide import nvml_labels, vgpu_labels
from tests.support.common import F, N
from tests.support.wire import instances

L4, A100 = {"name": "L4", "pci_address": "a"}, {"name": "A100", "pci_address": "b"}
LINKED = {"cluster_uuid": "ab", "clique_id": "0", "state": "completed", "status": "SUCCESS"}
NO_CLUSTER = LINKED | {"cluster_uuid": "00000000-0000-0000-0000-000000000000"}
PLAIN, MPS = GpuConfig(), GpuConfig(sharing=Sharing("mps", {"gpu": 2}))


def values(findings):
    return {one.key.removeprefix(N): one.value for one in findings if isinstance(one, Label)}


def labels(sections, gpus=(L4, A100), config=PLAIN):
    return values(nvml_labels(Facts({"gpu.device": instances(*gpus), **sections}), config, ""))


@pytest.mark.parametrize(
    ("version", "parts"),
    [
        pytest.param("535.183.01", ["535", "183", "01"], id="a-leading-zero-stays"),
        pytest.param("550.54", ["550", "54", ""], id="no-revision"),
    ],
)
def test_the_driver_under_both_spellings(version, parts):
    made = labels({"gpu.driver": ok(Feature(attributes={"version": version}))})
    assert [made[f"cuda.driver-version.{n}"] for n in ("major", "minor", "revision")] == parts
    assert [made[f"cuda.driver.{n}"] for n in ("major", "minor", "rev")] == parts


@pytest.mark.parametrize(
    ("classes", "mode"),
    [
        pytest.param({"a": "030200", "b": "030200"}, "compute", id="3d-controllers"),
        pytest.param({"a": "030000", "b": "030000"}, "graphics", id="vga-controllers"),
        pytest.param({"a": "030000", "b": "030200"}, "unknown", id="classes-differ"),
        pytest.param({"a": "038000", "b": "038000"}, "unknown", id="another-class"),
        pytest.param({"a": "030200"}, "unknown", id="one-is-not-on-pci"),
    ],
)
def test_the_mode(classes, mode):
    cards = instances(*({"address": address, "class": code} for address, code in classes.items()))
    assert labels({"gpu.pci": cards})["gpu.mode"] == mode


@pytest.mark.parametrize(
    ("fabric", "clique"),
    [
        pytest.param([LINKED, LINKED], "ab.0", id="clique-zero-is-valid"),
        pytest.param([LINKED, LINKED | {"clique_id": "1"}], None, id="gpus-disagree"),
        pytest.param([LINKED, NO_CLUSTER], "ab.0", id="a-zero-uuid-takes-no-part"),
        pytest.param([LINKED | {"state": "in_progress"}], None, id="still-registering"),
    ],
)
def test_the_clique(fabric, clique):
    assert labels({"gpu.fabric": instances(*fabric)}).get("gpu.clique") == clique


@pytest.mark.parametrize(
    ("gpus", "config", "key", "expected"),
    [
        pytest.param([L4, A100], PLAIN, F + "gpu-mixed", "true", id="two-models"),
        pytest.param([L4, {"name": "DGX Display"}], PLAIN, F + "gpu-mixed", None, id="display"),
        pytest.param([L4, {"mig_capable": "true"}], PLAIN, "mig.capable", "true", id="any-gpu"),
        pytest.param([L4], PLAIN, "mig.strategy", None, id="strategy-none-is-not-written"),
        pytest.param([L4], GpuConfig("mixed"), "mig.strategy", "mixed", id="strategy-without-mig"),
        pytest.param([L4], PLAIN, "gpu.machine", "unknown", id="no-dmi"),
        pytest.param([L4], MPS, "mps.capable", "true", id="mps"),
        pytest.param([L4, {"mig_enabled": "true"}], MPS, "gpu.replicas", "1", id="mps-with-mig"),
    ],
)
def test_what_the_node_has_and_can_do(gpus, config, key, expected):
    assert labels({}, gpus, config).get(key) == expected


@pytest.mark.parametrize(
    ("card", "present", "version"),
    [
        pytest.param({"vgpu": "false"}, "false", None, id="bare-metal"),
        pytest.param({"vgpu": "true", "vgpu_host_version": "550.5"}, "true", "550.5", id="guest"),
        pytest.param({}, None, None, id="configuration-space-not-seen"),
    ],
)
def test_vgpu(card, present, version):
    made = values(vgpu_labels(Facts({"gpu.pci": instances(card)})))
    assert (made.get("vgpu.present"), made.get("vgpu.host-driver-version")) == (present, version)
