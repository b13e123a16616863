"""The device plugin's file, and which one a node gets."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.device_plugin import GpuConfig, GpuConfigs, Sharing, parse_gpu_config

FOUR = "{resources: [{name: nvidia.com/gpu, replicas: 4}]}"
TWO = "{renameByDefault: true, resources: [{name: gpu, replicas: 2}, {name: gpu, replicas: 3}]}"
SLICED, RENAMED = Sharing("time-slicing", {"gpu": 4}), Sharing("mps", {"gpu": 2}, renamed=True)
FILES = {"default": GpuConfig("single"), "big.yaml": GpuConfig("mixed")}
USUAL = ("named", "single")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("flags: {migStrategy: mixed}", GpuConfig("mixed"), id="a-strategy"),
        pytest.param("flags: {deviceDiscoveryStrategy: vfio}", GpuConfig(vfio=True), id="vfio"),
        pytest.param("flags: {plugin: {passDeviceSpecs: true}}", GpuConfig(), id="the-plugins-own"),
        pytest.param(f"sharing: {{timeSlicing: {FOUR}}}", GpuConfig(sharing=SLICED), id="sliced"),
    ],
)
def test_files(text, expected):
    assert parse_gpu_config("f", text.encode()) == (expected, [])


def test_mps_wins_and_so_does_its_first_entry():
    text = f"sharing: {{mps: {TWO}, timeSlicing: {FOUR}}}"
    config, (second_entry, time_slicing) = parse_gpu_config("f", text.encode())
    assert config == GpuConfig(sharing=RENAMED)
    assert "a second entry for 'gpu' has no effect" in second_entry
    assert "sharing.timeSlicing has no effect" in time_slicing


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        pytest.param("version: v2", "use one of v1", id="another-version"),
        pytest.param("sharing: {mps: {}}", "lists no resources", id="sharing-nothing"),
        pytest.param(
            "sharing: {mps: {resources: [{name: gpu, replicas: 1}]}}", "least 2", id="one"
        ),
    ],
)
def test_refusals(text, hint):
    with pytest.raises(BadInput, match=hint):
        parse_gpu_config("f", text.encode())


@pytest.mark.parametrize(
    ("folder", "asked", "default", "fallbacks", "strategy"),
    [
        pytest.param(FILES, "big", "default", USUAL, "mixed", id="the-nodes-label-comes-first"),
        pytest.param(FILES, "", "big", USUAL, "mixed", id="then-the-configured-default"),
        pytest.param(FILES, "", "", USUAL, "single", id="then-the-file-named-default"),
        pytest.param({"a": GpuConfig("mixed")}, "", "", USUAL, "mixed", id="then-the-only-file"),
        pytest.param(FILES, "", "", ("empty", "named"), "none", id="empty-ends-the-search"),
        pytest.param(None, "big", "", USUAL, "none", id="without-a-folder-the-label-is-ignored"),
    ],
)
def test_the_choice_of_a_file(folder, asked, default, fallbacks, strategy):
    assert GpuConfigs(folder=folder).choose(asked, default, fallbacks).mig_strategy == strategy


def test_a_wrong_name_has_no_fallback():
    with pytest.raises(BadInput, match="no device-plugin config is named 'small'"):
        GpuConfigs(folder=FILES).choose("small", "default", USUAL)
