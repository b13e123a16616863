"""The recordings of GFD, through the real probe, and each place where we differ on purpose."""

import json

import pytest
import yaml

from nodefacts_core.kube.syntax import is_value
from tests.support.common import CASES, F, N, cli_json, problems_in, refused, under
from tests.support.machines import pci_device, write

ALL = {
    path.stem: yaml.safe_load(path.read_text()) for path in sorted((CASES / "gpu").glob("*.yaml"))
}
DIFFERENT = {name for name, case in ALL.items() if "expect" not in case or "invalid_labels" in case}


def flags_for(name, folder):
    case = ALL[name]
    files = {
        "sys/kernel/.keep": "",
        "etc/os-release": "ID=test\n",
        "proc/sys/kernel/osrelease": "6.1\n",
    }
    if case["machine"] is not None:
        files["sys/class/dmi/id/product_name"] = case["machine"] + "\n"
    for gpu in [*(case["nvml"] or {}).get("devices", ()), *case.get("pci", ())]:
        if gpu.get("pci_class") is None:
            continue
        address = gpu["pci_bus_id"].lower()[-12:]
        device = f"sys/bus/pci/devices/{address}"
        files |= pci_device(address, gpu["pci_class"], device=gpu.get("pci_device", "0x20b0"))
        files[f"{device}/config"] = bytes.fromhex(gpu.get("pci_config", "00" * 256))
        if "driver" in gpu:
            files[f"{device}/resource"] = "".join(
                f"{a:#018x} {b:#018x} {c:#018x}\n" for a, b, c in gpu["bars"]
            )
            files["usr/share/misc/pci.ids"] = (
                f"10de  NVIDIA\n\t{gpu['pci_device'][2:]}  {gpu['pci_ids_name']}\n"
            )
            (folder / "root" / device).mkdir(parents=True)
            (folder / "root" / device / "driver").symlink_to(f"../../drivers/{gpu['driver']}")
    if name == "init-fails-tolerated":
        # NVML lists nothing here, but `vgpu.present` shows that the recording's sysfs had a GPU.
        files |= pci_device("0000:1a:00.0", "0x030200")
        files["sys/bus/pci/devices/0000:1a:00.0/config"] = bytes(256)
    config = dict(case["config"])
    plugin = {"version": "v1", "sharing": config.pop("sharing", None), "flags": config}
    write(folder, {"plugin.json": json.dumps(plugin)})
    root = write(folder / "root", files)
    return (
        f"--root={root}",
        f"--gpus={CASES / 'gpu' / name}.yaml",
        f"--gpu-config={folder / 'plugin.json'}",
    )


@pytest.fixture
def run(tmp_path):
    def labels(name):
        view = cli_json("labels", *flags_for(name, tmp_path))
        return under(N, view["labels"]), view

    return labels


@pytest.mark.parametrize("name", sorted(ALL.keys() - DIFFERENT))
def test_labels_equal_gfds(run, name):
    assert run(name)[0] == ALL[name]["expect"]


def test_every_difference_has_a_test_below():
    assert {name.replace("-", "_") for name in DIFFERENT} <= {
        name.removeprefix("test_") for name in globals()
    }


def test_driver_four_part(run):
    labels, view = run("driver-four-part")
    assert labels[N + "cuda.driver-version.full"] == "550.54.15.1"
    assert labels[N + "cuda.driver-version.major"] == "550"
    assert labels[N + "gpu.product"] == "NVIDIA-T4"
    assert "550.54.15.1" in problems_in(view)


def test_gpu_lost(run):
    labels, view = run("gpu-lost")
    assert labels[N + "gpu.count"] == "1"
    assert view["labels"][F + "gpu-health"] == "degraded"
    assert "GPU 1 is lost" in problems_in(view)


def test_mig_no_permission(run):
    labels, view = run("mig-no-permission")
    assert labels[N + "mig.capable"] == "true"
    assert labels[N + "gpu.family"] == "ampere"
    assert "INVALID" not in labels[N + "gpu.product"]
    assert "NO_PERMISSION; the agent needs to run privileged" in problems_in(view)


def test_mps_with_mig_enabled(run):
    labels, view = run("mps-with-mig-enabled")
    assert (labels[N + "mps.capable"], labels[N + "gpu.sharing-strategy"]) == ("false", "none")
    assert "MPS cannot be used while MIG is on" in problems_in(view)


def test_name_over_63(run):
    labels, expected = run("name-over-63")[0], dict(ALL["name-over-63"]["expect"])
    ours, theirs = labels.pop(N + "gpu.product"), expected.pop(N + "gpu.product")
    assert labels == expected
    assert is_value(ours)
    assert ours[:30] == theirs[:30]


def test_time_slicing_one_replica(tmp_path):
    message = refused("labels", *flags_for("time-slicing-one-replica", tmp_path))
    assert "replicas of gpu is '1'; use a whole number of at least 2" in message


def test_two_models(run):
    labels, view = run("two-models")
    by_memory = sorted(
        ALL["two-models"]["expect_one_of"],
        key=lambda one: (-int(one[N + "gpu.count"]), int(one[N + "gpu.memory"])),
    )
    assert labels == by_memory[0]
    assert view["labels"][F + "gpu-mixed"] == "true"


def test_vfio(run):
    expected = {k: v for k, v in ALL["vfio"]["expect"].items() if "gpu.compute." not in k}
    assert run("vfio")[0] == expected | {N + "gpu.memory": "131072"}
