"""Every vendor's hardware, from its files to its labels."""

import errno
import json
import tarfile

import pytest

from nodefacts_agent.host.trees import DiskTree
from tests.support.common import (
    SHARED,
    F,
    N,
    cli,
    cli_json,
    labels_of,
    needs_shared,
    problems_in,
    under,
)
from tests.support.machines import pci_device, write

AMD, BETA = "amd.com/gpu.", "beta.amd.com/gpu."
NODES = "sys/class/kfd/kfd/topology/nodes"


def recorded(case, folder):
    with tarfile.open(SHARED / "hardware" / case / "root.tar.gz") as archive:
        archive.extractall(folder, filter="fully_trusted")
    return json.loads((SHARED / "hardware" / case / "expect.json").read_text())


def instances(feature, *flags):
    found = cli_json("facts", feature, *flags)["instances"].get(feature, {"elements": []})
    return [one["attributes"] for one in found["elements"]]


@needs_shared
@pytest.mark.parametrize("case", ["amd-vega10", "amd-mi210", "amd-mi300x-cpx"])
def test_a_recorded_amd_tree(case, tmp_path):
    expected = recorded(case, tmp_path)["derived"]
    labels = labels_of("--root", tmp_path)
    for name in ("device_id", "simd-count", "cu-count", "vram"):
        key = name.replace("_", "-")
        counts = {k.rpartition(".")[2]: int(v) for k, v in under(f"{BETA}{key}.", labels).items()}
        assert counts == expected[name]
        assert labels.get(AMD + key) == labels.get(BETA + key) == next(iter(counts), None)
    assert labels[AMD + "count"] == str(expected["pci_addresses"])
    assert labels[AMD + "xgmi-hives"] == str(expected["hives"])
    targets = {"90010": "gfx90a", "90402": "gfx942", None: None}
    assert (
        labels.get(AMD + "gfx-target") == targets[next(iter(expected["gfx_target_version"]), None)]
    )
    assert len(instances("amd.gpu", "--root", tmp_path)) == expected["kfd_gpu_nodes"]
    assert not under(N, labels)


@needs_shared
def test_the_recorded_infiniband_tree(tmp_path):
    expected = recorded("ib-h100", tmp_path)
    assert under(F + "rdma", labels_of("--root", tmp_path)) == {
        F + "rdma-health": "ok",
        F + "rdma.present": "true",
        F + "rdma.ports": str(expected["upstream"]["devices"]),
        F + "rdma.link-layer": "infiniband",
        F + "rdma.infiniband.ports": str(expected["derived"]["active_infiniband_ports_at_400"]),
        F + "rdma.infiniband.rate": "400",
        F + "rdma.ethernet.ports": str(expected["derived"]["active_ethernet_ports_at_200"]),
        F + "rdma.ethernet.rate": "200",
    }
    adapters = {one["name"]: one for one in instances("network.adapter", "--root", tmp_path)}
    ours, theirs = adapters["mlx5_1"], expected["upstream"]["mlx5_1"]
    assert (ours["firmware"], ours["board_id"], ours["hca_type"]) == (
        theirs["fw_ver"],
        theirs["board_id"],
        theirs["hca_type"],
    )


def test_an_amd_card_brings_nothing_of_nvidias():
    labels = labels_of("--fake=mi300x")
    assert not under(N, labels)
    assert F + "gpu-pci" not in labels
    assert under(AMD, labels) == {
        AMD + "device-id": "74a1",
        AMD + "product-name": "AMD_Instinct_MI300X_OAM",
        AMD + "vram": "192G",
        AMD + "simd-count": "1216",
        AMD + "cu-count": "304",
        AMD + "driver-version": "6.10.5",
        AMD + "driver-src-version": "0F3A9C1D52B7E8640A1B2C3",
        AMD + "compute-memory-partition": "spx_nps1",
        AMD + "compute-partitioning-supported": "true",
        AMD + "memory-partitioning-supported": "true",
        AMD + "count": "8",
        AMD + "gfx-target": "gfx942",
        AMD + "xgmi-hives": "1",
    }


def partition(machine, cards):
    """Turn the first cards into two partitions each."""
    for number in range(1, cards + 1):
        node = machine.root / NODES / str(number)
        halved = (node / "properties").read_text().replace("1216", "608")
        for name in (number, 20 + number):
            machine.write(f"{NODES}/{name}/properties", halved)
            machine.write(f"{NODES}/{name}/mem_banks/0/properties", "size_in_bytes 103070826496\n")
        machine.write(
            f"sys/bus/pci/devices/0000:{15 + number:x}:00.0/current_compute_partition", "DPX\n"
        )


def test_cards_in_different_modes(box):
    machine = box("mi300x")
    partition(machine, 2)
    labels = labels_of(*machine.flags)
    for prefix in (AMD, BETA):
        assert under(prefix + "vram", labels) == {
            prefix + "vram.96G": "4",
            prefix + "vram.192G": "6",
        }
    assert AMD + "compute-memory-partition" not in labels


def test_kfd_that_a_container_may_not_read(box, monkeypatch):
    def read(tree, path, limit):
        if path.startswith(NODES):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return plain(tree, path, limit)

    plain = DiskTree.read
    monkeypatch.setattr(DiskTree, "read", read)
    view = cli_json("labels", *box("mi300x").flags)
    labels = view["labels"]
    assert (labels[AMD + "count"], labels[AMD + "vram"], labels[AMD + "device-id"]) == (
        "8",
        "192G",
        "74a1",
    )
    assert AMD + "cu-count" not in labels
    assert "KFD's topology" in problems_in(view)


def test_partitions_a_driver_upgrade_ras_and_amds_own_labeller(cluster, kube, box):
    machine = box("mi300x")
    kube.add_node("node")
    master = cluster.master()
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {AMD + "vram": "192G", F + "gpu-health": "ok"})
    partition(machine, 8)
    halved = {AMD + "compute-memory-partition": "dpx_nps1", BETA + "vram.96G": "16"}
    whole = kube.wait_for("node", {**halved, BETA + "vram.192G": None, AMD + "count": "8"})

    with machine.emptied("sys/module/amdgpu/drivers"):
        (machine.root / NODES).rename(machine.root / "nodes")
        assert kube.wait_for("node", {F + "gpu-health": "unknown"}) == whole | {
            F + "gpu-health": "unknown"
        }
        (machine.root / "nodes").rename(machine.root / NODES)
    machine.write("sys/bus/pci/devices/0000:12:00.0/ras/umc_err_count", "ue: 1\nce: 40\n")
    kube.wait_for("node", {F + "gpu-health": "degraded", F + "gpu-remedy": "reboot"})
    machine.write("sys/bus/pci/devices/0000:12:00.0/ras/umc_err_count", "ue: 0\nce: 40\n")
    kube.wait_for("node", {F + "gpu-health": "ok"})

    theirs = {AMD + "family": "AI", AMD + "vram": "95G", BETA + "vram.96G": None}
    kube.label("node", theirs)
    (machine.root / "sys/bus/pci/devices/0000:17:00.0").unlink()
    kube.wait_for("node", {F + "gpu-health": "degraded", F + "accelerator.count": "7"})
    assert {key: kube.labels("node").get(key) for key in theirs} == theirs


def test_gaudi(box):
    assert under("habana.ai/", labels_of("--fake=gaudi")) == {
        f"habana.ai/{name}": value
        for name, value in {
            "device.count": "8",
            "device.family": "gaudi",
            "device.name": "gaudi2",
            "device.id": "1020",
            "device.revision": "01",
            "device.type": "GAUDI2",
            "driver.version": "1.19.1",
            "driver.hash": "6f47ddd",
            "fw.version": "hl-gaudi2-1.19.1-fw-57.2.2",
            "fw.os": "Zephyr",
            "product.name": "HLS-Gaudi2",
            "sys.vendor": "Habana_Labs",
        }.items()
    }
    machine = box("gaudi")
    machine.feature_file("habana.ai/device.type=theirs\n")
    assert labels_of(*machine.flags)["habana.ai/device.type"] == "theirs"


@pytest.mark.parametrize(
    ("vendor", "device", "pci_class", "address", "expected"),
    [
        ("10de", "2330", "030200", "0000:10:00.0", ("nvidia", "H100")),
        ("10de", "2fff", "030000", "0000:10:00.0", ("nvidia", "2fff")),
        ("10de", "22a3", "068000", "0000:10:00.0", None),
        ("1002", "740f", "038000", "0000:10:00.0", ("amd", "MI210")),
        ("1002", "75ff", "120000", "0000:10:00.0", ("amd", "75ff")),
        pytest.param("1002", "515e", "030000", "0000:10:00.0", None, id="a-servers-console"),
        ("8086", "56c0", "038000", "0000:10:00.0", ("intel", "Flex_170")),
        pytest.param("8086", "4680", "030000", "0000:00:02.0", None, id="integrated-graphics"),
        ("1da3", "1060", "120000", "0000:10:00.0", ("habana", "Gaudi3")),
        ("1d0f", "7364", "088000", "0000:10:00.0", ("aws", "Trainium2")),
        pytest.param("1d0f", "efa1", "020000", "0000:10:00.0", None, id="efa"),
        ("1ae0", "0063", "ff0000", "0000:00:04.0", ("google", "TPU-v5e")),
        pytest.param("1ae0", "0042", "020000", "0000:00:04.0", None, id="gvnic"),
    ],
)
def test_what_is_an_accelerator(tmp_path, vendor, device, pci_class, address, expected):
    write(tmp_path, pci_device(address, f"0x{pci_class}", f"0x{vendor}", f"0x{device}"))
    labels = under(F + "accelerator.", labels_of("--root", tmp_path))
    assert [labels.get(f"{F}accelerator.{name}") for name in ("vendor", "model", "count")] == (
        [*expected, "1"] if expected else [None] * 3
    )


def test_two_vendors_in_one_node(box):
    machine = box("t4")
    for bus in (40, 41):
        write(machine.root, pci_device(f"0000:{bus}:00.0", "0x038000", "0x8086", "0x56c1"))
    assert under(F + "accelerator.", labels_of(*machine.flags)) == {
        F + "accelerator.vendor": "intel",
        F + "accelerator.model": "Flex_140",
        F + "accelerator.count": "2",
        F + "accelerator.count.intel": "2",
        F + "accelerator.count.nvidia": "1",
    }


def test_rdma_adapters_of_other_makers_and_mofed(box):
    machine = box("cpu")
    for name, layer in (
        ("efa_0", "Unknown"),
        ("efa_1", "Unknown"),
        ("irdma0", "Ethernet"),
        ("smi0", "InfiniBand"),
    ):
        port = {"link_layer": layer, "state": "4: ACTIVE", "rate": "100 Gb/sec (4X EDR)"}
        write(machine.root / f"sys/class/infiniband/{name}/ports/1", port)
    labels = labels_of(*machine.flags)
    assert [
        labels.get(f"{F}rdma.{name}") for name in ("present", "ports", "link-layer", "capable")
    ] == ["true", "3", "other", None]
    assert not under(N, labels)
    machine.write("sys/module/mlx5_core/version", "24.10-1.1.4\n")
    assert under(N, labels_of(*machine.flags)) == {N + "mofed.version": "24.10-1.1.4"}


@pytest.mark.parametrize("machine", ["mi300x", "gaudi", "h100-rdma"])
def test_a_snapshot_gives_the_same_labels_and_no_serial(machine, tmp_path):
    cli("snapshot", tmp_path / "host", f"--fake={machine}")
    assert labels_of("--root", tmp_path / "host") == labels_of(f"--fake={machine}")
    for feature in ("amd.identity", "gpu.identity"):
        for device in instances(feature, "--root", tmp_path / "host"):
            assert not {"serial", "unique_id"} & device.keys()
