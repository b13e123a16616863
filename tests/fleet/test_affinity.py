"""Distances on PCI."""

from collections import Counter
from xml.etree import ElementTree

import pytest

from nodefacts_core.facts.affinity import distance
from nodefacts_core.facts.model import Facts, Feature, ok
from tests.support.common import SHARED, F, cli, cli_json, labels_of, needs_shared
from tests.support.machines import pci_device, write

GPUDIRECT = F + "accelerator.gpudirect"


@pytest.mark.parametrize(
    ("path", "numa_node", "machine", "expected"),
    [
        pytest.param("r/p/up/d2", "0", {}, "PIX", id="one-switch"),
        pytest.param("r/p/up/d2/up2/d", "0", {}, "PXB", id="a-switch-below-the-switch"),
        pytest.param("r/p2", "0", {}, "PHB", id="another-root-port"),
        pytest.param("r2/p", "0", {}, "NODE", id="another-root"),
        pytest.param("r2/p", "1", {}, "SYS", id="another-socket"),
        pytest.param("r2/p", "-1", {}, "unknown", id="no-numa-node"),
        pytest.param("r2/p", "-1", {"node_count": "1"}, "NODE", id="one-numa-node"),
        pytest.param("r2", "1", {}, "unknown", id="azure-gives-each-its-own-root"),
        pytest.param("", "1", {}, "unknown", id="no-path"),
        pytest.param("r/p2", "0", {"hypervisor": "kvm"}, "unknown", id="made-up-root-ports"),
        pytest.param("r/p/up/d2", "0", {"hypervisor": "kvm"}, "PIX", id="a-guest-with-switches"),
    ],
)
def test_distance(path, numa_node, machine, expected):
    gpu, nic = (
        {"pci_path": "r/p/up/d1", "numa_node": "0"},
        {"pci_path": path, "numa_node": numa_node},
    )
    facts = Facts(dict.fromkeys(("cpu.model", "memory.numa"), ok(Feature(attributes=machine))))
    assert distance(gpu, nic, facts) == distance(nic, gpu, facts) == expected


def test_the_label_and_the_matrix(box):
    machine = box("h100-rdma")
    assert labels_of(*machine.flags)[GPUDIRECT] == "true"
    assert "GPU0  X     NODE" in cli("affinity", *machine.flags).stdout
    (machine.root / "sys/class/infiniband/mlx5_3").rename(machine.root / "aside")
    assert labels_of(*machine.flags)[GPUDIRECT] == "false"
    facts = cli_json("facts", "accelerator.affinity", *machine.flags)["instances"]
    found = [one["attributes"] for one in facts["accelerator.affinity"]["elements"]]
    assert [(one["nic"], one["distance"]) for one in found[2:5]] == [
        ("mlx5_2", "PIX"),
        ("mlx5_0", "NODE"),
        ("mlx5_4", "PIX"),
    ]


def test_a_hidden_tree_is_unknown_and_no_adapter_is_no_label(box):
    machine = box("h100")
    assert GPUDIRECT not in labels_of(*machine.flags)
    machine.write("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
    assert labels_of(*machine.flags)[GPUDIRECT] == "unknown"


@needs_shared
def test_a_dgx_2(tmp_path):
    def add(element, place, socket):
        kind, address = element.get("type"), element.get("pci_busid")
        if kind == "Package":
            socket = element.get("os_index")
        elif kind == "Bridge":
            place += f"/{address}" if address else f"/pci0000:{element.get('bridge_pci')[6:8]}"
        elif kind == "PCIDev" and element.get("pci_type").startswith("0302"):
            files = pci_device(address, "0x030200", device="0x1db8")
            folder = tmp_path / place / address
            write(folder, {path.rpartition("/")[2]: text for path, text in files.items()})
            write(folder, {"numa_node": socket})
            (devices / address).symlink_to(f"../../../../{place}/{address}")
        for child in element.findall("object"):
            add(child, place, socket)

    (devices := tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    add(ElementTree.parse(SHARED / "hardware/pci-dgx2/hwloc.xml").getroot(), "sys/devices", "")
    gpus = cli_json("affinity", "--root", tmp_path)["devices"]
    assert len(gpus) == 16
    # Pairs share a switch, fours the switch above, and eights a processor.
    for gpu in gpus:
        assert Counter(gpu["distances"].values()) == {
            "X": 1,
            "PIX": 1,
            "PXB": 2,
            "NODE": 4,
            "SYS": 8,
        }
    assert list(gpus[0]["distances"].values())[:5] == ["X", "PIX", "PXB", "PXB", "NODE"]
