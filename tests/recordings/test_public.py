"""Other projects' recordings of real machines, each against its model-labelled expect.json."""

import json
import re
from collections import Counter

import pytest

from tests.support.common import SHARED, F, cli_json, labels_of, needs_shared
from tests.support.health import PCI
from tests.support.machines import pci_device, write
from tests.support.recorded import flags_for, health_of

pytestmark = needs_shared
ADAPTERS = "sys/class/infiniband"


def cases(*kinds):
    found = {p.parent: json.loads(p.read_text()) for p in SHARED.glob("recordings/*/expect.json")}
    chosen = sorted(folder for folder in found if found[folder]["kind"] in kinds)
    return pytest.mark.parametrize(
        ("folder", "expected"), [pytest.param(one, found[one], id=one.name) for one in chosen]
    )


def assert_health(node, expected):
    # One reading shows a slowdown as unsure.
    slow = [one for one in node["unconfirmed"] if one["check"] == "slowdown"]
    found = {(one["device"], one["level"]) for one in (*node["faults"], *slow)}
    assert found == {(one["device"], one["level"]) for one in expected["faults"]}
    assert node["unconfirmed"] == slow
    assert ("degraded" in (node["gpu"], node["rdma"])) == (expected["verdict"] == "degraded")


@cases("smi", "nvlink", "dmesg")
def test_through_the_flag(folder, expected):
    files = [folder / name for name in expected["files"]]
    assert_health(node := health_of(*files), expected)
    # A quiet log alone is no clean bill.
    is_quiet_log = (expected["kind"], expected["verdict"]) == ("dmesg", "ok")
    assert node["gpu"] == ("unknown" if is_quiet_log else expected["verdict"])
    assert ("xid" in node["unchecked"]) == (expected["kind"] != "dmesg")
    labels, wanted = labels_of(*flags_for(*files)), expected.get("labels", {})
    assert {key: labels.get(key) for key in wanted} == wanted
    if "mig_enabled" in expected:
        facts = cli_json("facts", "gpu", *flags_for(*files))["instances"]
        first, *_ = (one["attributes"] for one in facts["gpu.device"]["elements"])
        assert first["mig_enabled"] == str(expected["mig_enabled"]).lower()
        profiles = Counter(one["attributes"]["profile"] for one in facts["gpu.mig"]["elements"])
        assert profiles == expected.get("mig_profiles", {})


def link(root, path, target):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).symlink_to("../" * path.count("/") + target)


def add_adapter(root, name, address, files):
    write(root / ADAPTERS / name, files)
    link(root, f"{ADAPTERS}/{name}/device", f"{PCI}/{address}")


def health_at(machine):
    (node,) = cli_json("health", *machine.flags, status=(0, 1))["nodes"]
    return node


@cases("ibstat")
def test_a_tree_from_ibstat(box, folder, expected):
    machine = box("cpu")
    _, *adapters = (folder / expected["files"][0]).read_text().split("CA '")
    for number, text in enumerate(adapters):
        said = dict(re.findall(r"\t(\w[\w ]+): (.*)", text))
        port = {"state": said["State"].upper(), "phys_state": said["Physical state"]}
        port |= {"rate": f"{said['Rate']} Gb/sec", "link_layer": said["Link layer"]}
        address, files = (
            f"0000:{0x40 + number:x}:00.0",
            {f"ports/1/{k}": v for k, v in port.items()},
        )
        write(machine.root, pci_device(address, "0x020700", "0x15b3", "0x1021"))
        link(machine.root, f"{PCI}/{address}/driver", "sys/bus/pci/drivers/mlx5_core")
        add_adapter(machine.root, text.partition("'")[0], address, files)
    assert_health(node := health_at(machine), expected)
    assert node["rdma"] == expected["verdict"]


@cases("sysfs")
def test_a_tree_from_sysfs(box, folder, expected):
    machine, adapters = box("cpu"), {}
    for path, text in json.loads((folder / expected["files"][0]).read_text()).items():
        if found := re.fullmatch(r"/sys/bus/pci/devices/(\S+?)/infiniband/(\w+)/(.*)", path):
            address, name, file = found.groups()
            adapters.setdefault((name, address), {})[file] = text
    for (name, address), files in adapters.items():
        write(machine.root, pci_device(address, "0x020700", "0x15b3", "0x101b"))
        add_adapter(machine.root, name, address, files)
    assert_health(node := health_at(machine), expected)
    assert node["rdma"] == expected["verdict"]


# lspci names these in place of their ids.
KINDS = {
    "(?:3D|VGA).*NVIDIA": ("0x030200", "0x10de", "0x2330"),
    "Bridge: NVIDIA": ("0x068000", "0x10de", "0x22a3"),
    "Mellanox.*ConnectX-7": ("0x020000", "0x15b3", "0x1021"),
    "Mellanox": ("0x020000", "0x15b3", "0x101d"),
    "Ethernet controller": ("0x020000", "0x14e4", "0x165f"),
    "": ("0x060400", "0x8086", "0x0001"),
}


def add_pci_tree(machine, blocks, parents):
    """Each block is what `lspci -vvv` says of a device, and each bus has the bridge above it."""

    def place(slot):
        bus = slot[:2]
        return (
            f"{place(parents[bus]) if bus in parents else f'sys/devices/pci0000:{bus}'}/0000:{slot}"
        )

    gpus = []
    for slot, block in blocks.items():
        title, _, _ = block.partition("\n")
        ids = next(ids for pattern, ids in KINDS.items() if re.search(pattern, title))
        files = {path.rpartition("/")[2]: text for path, text in pci_device("", *ids).items()}
        files["numa_node"] = next(iter(re.findall(r"NUMA node: (\d+)", block)), "-1")
        for line, prefix in (("LnkCap", "max"), ("LnkSta", "current")):
            if found := re.search(rf"{line}:.*Speed ([\d.]+)GT/s.*Width x(\d+)", block):
                files[f"{prefix}_link_speed"] = f"{float(found[1])} GT/s PCIe"
                files[f"{prefix}_link_width"] = found[2]
        write(machine.root / place(slot), files)
        link(machine.root, f"{PCI}/0000:{slot}", place(slot))
        if driver := re.search(r"Kernel driver in use: (\S+)", block):
            link(machine.root, f"{place(slot)}/driver", f"sys/bus/pci/drivers/{driver[1]}")
        if "Mellanox" in title:
            add_adapter(
                machine.root,
                f"mlx5_{slot[:2]}{slot[-1]}",
                f"0000:{slot}",
                {"ports/1/state": "ACTIVE"},
            )
        elif ids[0] == "0x030200":
            gpus.append({"name": "GPU", "pci_bus_id": f"0000:{slot}"})
    machine.write("gpus.yaml", json.dumps({"nvml": {"devices": gpus}}))


@cases("lspci", "topo")
def test_a_tree_from_lspci(box, folder, expected):
    machine = box("cpu")
    machine.write("proc/cpuinfo", "vendor_id : GenuineIntel\nflags : fpu\n")
    for device in list((machine.root / PCI).iterdir()):
        device.rename(machine.root / device.name)
    text = next(folder.glob("lspci-vvv*")).read_text()
    blocks = {block[:7]: block for block in re.split(r"\n+(?=\S)", text)}
    parents = {
        bus: slot for slot, block in blocks.items() for bus in re.findall(r"secondary=(\w+)", block)
    }
    # One recording has its bridges and second functions only in `lspci -tv`.
    for tree in folder.glob("lspci-tv*"):
        for root, lines in re.findall(r"\[0000:(\w+)\](.*?)(?=\[0000:|\Z)", tree.read_text(), re.S):
            parents |= {
                bus: f"{root}:{port}" for port, bus in re.findall(r"(\w\w\.\d)-\[(\w\w)\]", lines)
            }
        blocks |= {f"{s[:-1]}1": block for s, block in blocks.items() if "Mellanox" in block}
    add_pci_tree(machine, blocks, parents)
    node = health_at(machine)
    assert (node["gpu"], node["rdma"], node["faults"], node["unconfirmed"]) == ("ok", "ok", [], [])
    gpudirect = labels_of(*machine.flags)[F + "accelerator.gpudirect"]
    assert gpudirect == str(expected["gpudirect"]).lower()
    devices = {one["address"]: one for one in cli_json("affinity", *machine.flags)["devices"]}
    for gpu, distances in expected["distances"].items():
        for other, distance in distances.items():
            assert devices[gpu]["distances"][devices[other]["name"]] in distance.split("|")
