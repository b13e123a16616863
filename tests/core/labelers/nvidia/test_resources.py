"""What a pod gets when it asks for a GPU: models, sharing and MIG."""

import pytest

from nodefacts_core.config.device_plugin import GpuConfig, Sharing
from nodefacts_core.facts.model import Facts, unknown
from nodefacts_core.labelers.base import Label
from nodefacts_core.labelers.nvidia.resources import resource_labels
from tests.support.common import N
from tests.support.wire import instances

T4, L4 = {"name": "Tesla T4", "memory_mib": "15360"}, {"name": "L4", "memory_mib": "23034"}
P4 = {"name": "P4", "memory_mib": "7680"}
WHOLE = {"index": "1", "name": "A100", "memory_mib": "40960"}
SPLIT = WHOLE | {"index": "0", "mig_enabled": "true"}
SMALL = {"gpu_index": "0", "gpu_name": "A100", "profile": "1g.5gb", "memory_mib": "4864"}
LARGE = SMALL | {"profile": "3g.20gb", "memory_mib": "19968"}
INVALID = ("A100-MIG-INVALID", "0", "0", "0")


def labels(gpus, mig, config):
    found = resource_labels(gpus, Facts({"gpu.mig": mig}), config, "gpu.device")
    return {one.key.removeprefix(N): one for one in found if isinstance(one, Label)}


def offer(made, resource="gpu", names=("product", "count", "memory", "replicas")):
    return tuple(made[f"{resource}.{name}"].value for name in names)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        pytest.param([T4, T4], ("Tesla-T4", "2", "15360", "1"), id="memory-is-of-one-gpu"),
        pytest.param([T4, L4, L4], ("L4", "2", "23034", "1"), id="the-most-numerous-model"),
        pytest.param([L4, P4], ("P4", "1", "7680", "1"), id="then-less-memory-as-a-number"),
        pytest.param([T4, T4 | {"name": "A2"}], ("A2", "1", "15360", "1"), id="then-the-name"),
        pytest.param([SPLIT, SPLIT, L4], ("L4", "1", "23034", "1"), id="mig-off-comes-first"),
        pytest.param([SPLIT], ("A100", "1", "40960", "0"), id="a-split-gpu-is-not-offered-whole"),
    ],
)
def test_the_model_that_fills_the_labels(gpus, expected):
    assert offer(labels(gpus, instances(), GpuConfig())) == expected


@pytest.mark.parametrize(
    ("sharing", "expected"),
    [
        pytest.param(Sharing("mps", {"gpu": 4}), ("L4-SHARED", "1", "4", "mps"), id="shared"),
        pytest.param(Sharing("mps", {"gpu": 4}, True), ("L4", "1", "4", "mps"), id="renamed"),
        pytest.param(Sharing("mps", {"mig-1g.5gb": 4}), ("L4", "1", "1", "none"), id="not-named"),
    ],
)
def test_sharing(sharing, expected):
    made = labels([L4], instances(), GpuConfig(sharing=sharing))
    assert offer(made, names=("product", "count", "replicas", "sharing-strategy")) == expected


@pytest.mark.parametrize(
    ("gpus", "devices", "expected"),
    [
        pytest.param([WHOLE], [], ("A100", "1", "40960", "1"), id="mig-is-off"),
        pytest.param([SPLIT], [SMALL, SMALL], ("A100-MIG-1g.5gb", "2", "4864", "1"), id="equal"),
        pytest.param([SPLIT], [], INVALID, id="no-instances"),
        pytest.param([SPLIT, WHOLE], [SMALL], INVALID, id="on-for-some-gpus"),
        pytest.param([SPLIT], [SMALL, LARGE], INVALID, id="two-profiles"),
    ],
)
def test_the_single_strategy(gpus, devices, expected):
    assert offer(labels(gpus, instances(*devices), GpuConfig("single"))) == expected


def test_the_mixed_strategy_describes_each_profile_and_the_whole_gpus():
    config = GpuConfig("mixed", sharing=Sharing("time-slicing", {"mig-1g.5gb": 3}))
    made = labels([SPLIT, WHOLE], instances(SMALL, LARGE, SMALL), config)
    assert offer(made) == ("A100", "2", "40960", "1")
    assert offer(made, "mig-1g.5gb") == ("A100-MIG-1g.5gb-SHARED", "2", "4864", "3")
    assert offer(made, "mig-3g.20gb") == ("A100-MIG-3g.20gb", "1", "19968", "1")


def test_unreadable_mig_devices_are_not_an_invalid_layout():
    product = labels([SPLIT], unknown("NO_PERMISSION"), GpuConfig("single"))["gpu.product"]
    assert (product.value, product.tentative) == ("A100", True)
