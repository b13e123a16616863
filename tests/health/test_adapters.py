"""RDMA adapters as their drivers really show them, and the PCIe links above the cards."""

import errno

import pytest

from nodefacts_agent.host.trees import DiskTree
from nodefacts_core.health.changes import Happening
from tests.support.common import OURS, F, cli_json, labels_of
from tests.support.health import GPU, NIC, PCI, PORT, Rig
from tests.support.machines import pci_device, write

HEALTHY = ("ok", None, "ok")
ADAPTERS = "sys/class/infiniband"
# The fake has GPU and the adapter NEIGHBOUR below these two ports.
ROOT_PORT = "sys/devices/pci0000:8c/0000:8c:01.0"
SWITCH, NEIGHBOUR = f"{ROOT_PORT}/0000:8d:00.0", "0000:1f:00.0"


@pytest.fixture
def failing(monkeypatch):
    """Makes each read of a file fail as the kernel's does, and lists the attempts."""
    read = DiskTree.read

    def fail(ending, number):
        def refusing(tree, path, limit):
            if ending in path:
                attempts.append(path)
                raise OSError(number, "refused")
            return read(tree, path, limit)

        monkeypatch.setattr(DiskTree, "read", refusing)
        attempts = []
        return attempts

    return fail


def add_adapter(rig, name, address, layer="InfiniBand", ports=1, **files):
    write(rig.root, pci_device(address, "0x020700", "0x15b3", "0x1021"))
    for port in range(1, ports + 1):
        state = {"state": "4: ACTIVE", "rate": "100 Gb/sec (4X)", "link_layer": layer}
        write(rig.root / f"{ADAPTERS}/{name}/ports/{port}", state)
    write(rig.root / ADAPTERS / name, files)
    (rig.root / ADAPTERS / name / "device").symlink_to(f"../../../bus/pci/devices/{address}")
    (rig.root / PCI / address / "driver").symlink_to("../../drivers/mlx5_core")


@pytest.mark.parametrize("sign", ["no child", "width 63", "width 0"])
def test_a_dead_adapter_that_keeps_its_driver(rig, sign):
    rig.remove(f"{ADAPTERS}/mlx5_0")
    assert rig.poll(3) == {("port-hidden", "warn")}
    if sign == "no child":
        rig.remove(f"{PCI}/{NIC}/mlx5_core.rdma.0")
    else:
        rig.write(f"{PCI}/{NIC}/current_link_width", sign.split()[1])
    assert (rig.poll(3), rig.labels) == ({("port-missing", "fail")}, ("ok", None, "degraded"))


def test_a_kernel_without_auxiliary_devices_shows_no_death(rig):
    for child in list((rig.root / "sys/devices").glob("**/mlx5_core.rdma.*")):
        child.rmdir()
    rig.remove(f"{ADAPTERS}/mlx5_0")
    assert (rig.poll(6), rig.labels) == ({("port-hidden", "warn")}, HEALTHY)


def test_the_second_port_of_a_new_bond_is_not_dead(rig):
    add_adapter(rig, "mlx5_8", "0000:1c:00.1", "Ethernet")
    rig.poll(4)
    rig.remove(f"{ADAPTERS}/mlx5_8")
    rig.write(f"{PCI}/0000:1c:00.1/mlx5_core.eth.1/uevent", "")
    assert (rig.poll(6), rig.labels) == ({("port-hidden", "warn")}, HEALTHY)


def test_an_adapter_that_is_away_for_three_minutes(rig):
    adapter = (rig.root / ADAPTERS / "mlx5_0").rename(rig.root / "adapter")
    card = (rig.root / PCI / NIC).rename(rig.root / "card")
    assert (rig.poll(4), rig.labels) == (set(), HEALTHY)
    card.rename(rig.root / PCI / NIC)
    adapter.rename(rig.root / ADAPTERS / "mlx5_0")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


@pytest.mark.parametrize("number", [errno.ENOLINK, errno.EIO, errno.EINVAL])
def test_a_port_whose_state_cannot_be_read_is_down_and_the_others_are_judged(rig, failing, number):
    failing("mlx5_0/ports/1/state", number)
    rig.write(f"{ADAPTERS}/mlx5_1/ports/1/rate", "100 Gb/sec (1X NDR)")
    assert rig.poll() == {("port-rate", "fail")}
    assert rig.poll(4) == {("port-rate", "fail"), ("port-down", "fail")}


def test_counters_that_the_firmware_refuses_are_read_once(rig, failing):
    attempts = failing("mlx5_0/ports/1/counters", errno.EINVAL)
    assert (rig.poll(5), len(attempts)) == (set(), 1)
    rig.write(f"{ADAPTERS}/mlx5_1/ports/1/counters/symbol_error", 500)
    assert rig.poll() == {("port-symbol-errors", "warn")}


def test_a_full_counter_keeps_its_warning(rig):
    rig.write(f"{PORT}/counters/symbol_error", 65535)
    assert rig.poll(3, every=3600) == {("port-symbol-errors", "warn")}
    rig.restart_agent()
    assert rig.poll(3, every=3600) == {("port-symbol-errors", "warn")}
    rig.write(f"{PORT}/counters/symbol_error", 0)
    assert rig.poll(2, every=3600) == set()


def test_a_counter_that_is_refused_keeps_its_warning(rig, failing):
    rig.write(f"{PORT}/counters/symbol_error", 500)
    assert rig.poll() == {("port-symbol-errors", "warn")}
    failing("mlx5_0/ports/1/counters", errno.EINVAL)
    assert rig.poll(3, every=3600) == {("port-symbol-errors", "warn")}


def test_a_card_without_ports_is_mended_once_its_driver_runs_it_again(rig):
    write(rig.root, pci_device("0000:1c:00.1", "0x020700", "0x15b3", "0x1021"))
    (rig.root / PCI / "0000:1c:00.1/driver").symlink_to("../../drivers/mlx5_core")
    assert rig.poll(3) == {("port-missing", "fail")}
    rig.write(f"{PCI}/0000:1c:00.1/mlx5_core.eth.1/uevent", "")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_a_stuck_port_that_turns_out_to_manage_switches(rig):
    manage_switches(rig)
    rig.write(f"{ADAPTERS}/mlx5_9/ports/1/state", "2: INIT")
    rig.write(f"{ADAPTERS}/mlx5_9/ports/1/phys_state", "5: LinkUp")
    assert rig.poll(5) == {("port-down", "fail")}
    rig.write(f"{ADAPTERS}/mlx5_9/board_id", "MT_0000001121")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_the_fatal_error_of_a_clouds_own_ethernet_function(rig):
    write(rig.root, pci_device("1234:00:02.0", "0x020000", "0x15b3", "0x101a"))
    (rig.root / PCI / "1234:00:02.0/driver").symlink_to("../../drivers/mlx5_core")
    rig.write("sys/devices/virtual/dmi/id/product_name", "Virtual Machine")
    rig.poll()
    for _ in range(3):
        rig.log("mlx5_core 1234:00:02.0: poll_health:1083:(pid 0): Fatal error 1 detected")
        assert (rig.poll(), rig.labels, bool(rig.plan)) == (set(), HEALTHY, False)


def manage_switches(rig, **files):
    for function in range(4):
        add_adapter(rig, f"mlx5_{8 + function}", f"0000:e1:00.{function}", **files)


def pair_with_azures_interface(rig, driver="hv_netvsc"):
    write(rig.root, {f"{PCI}/1234:00:02.0/net/enP1/mtu": "1", "sys/class/net/enP1/mtu": "1"})
    rig.write("sys/class/net/synthetic/device/class_id", "")
    (rig.root / "sys/class/net/synthetic/device/driver").symlink_to(f"../drivers/{driver}")
    (rig.root / "sys/class/net/enP1/master").symlink_to("../synthetic")


@pytest.mark.parametrize("kind", ["by board", "by vpd", "azure"])
def test_adapters_that_serve_no_job_also_leave_an_old_baseline(rig, kind, tmp_path):
    if kind == "azure":
        add_adapter(rig, "mlx5_8", "1234:00:02.0", "Ethernet")
    else:
        manage_switches(rig)
    rig.poll(4)
    assert len(rig.desired.health.baseline.ports) > 8
    if kind == "azure":
        pair_with_azures_interface(rig)
    elif kind == "by board":
        rig.write(f"{ADAPTERS}/mlx5_9/board_id", "NVD0000000079")
    else:
        rig.machine.write(f"{PCI}/0000:e1:00.2/vpd", b"SN\x0cMT2400SECRET VA MLX:SMDL=SW_MNG")
    rig.restart_agent()
    assert (rig.poll(6), rig.labels) == (set(), HEALTHY)
    assert len(rig.desired.health.baseline.ports) == 8
    cli_json("snapshot", tmp_path / "saved", *rig.machine.flags)
    assert labels_of("--root", tmp_path / "saved")[F + "rdma.ports"] == "8"
    assert not any(b"SECRET" in vpd.read_bytes() for vpd in tmp_path.glob("saved/**/vpd"))
    assert "e1:00" not in rig.node.annotations[OURS + "health"]


def test_the_port_of_a_bond_serves_jobs(rig):
    add_adapter(rig, "mlx5_8", "1234:00:02.0", "Ethernet")
    pair_with_azures_interface(rig, driver="bonding")
    assert labels_of(*rig.machine.flags)[F + "rdma.ports"] == "9"


def test_representors_and_subfunctions_are_no_ports(rig):
    add_adapter(rig, "switchdev", "0000:e1:00.0", "Ethernet", ports=255)
    write(rig.root, {f"{ADAPTERS}/sub/ports/1/state": "4: ACTIVE", "sys/mlx5_core.sf.2/x": ""})
    (rig.root / ADAPTERS / "sub/device").symlink_to("../../../mlx5_core.sf.2")
    assert labels_of(*rig.machine.flags)[F + "rdma.ports"] == "9"


def set_link(rig, folder, **values):
    for name, value in values.items():
        rig.write(f"{folder}/{name}", f"{value} GT/s PCIe" if "speed" in name else value)


@pytest.mark.parametrize(
    ("name", "reduced", "whole", "check"),
    [("current_link_width", 8, 16, "pcie-width"), ("current_link_speed", 2.5, 32.0, "pcie-speed")],
)
def test_the_link_above_a_switch(rig, name, reduced, whole, check):
    set_link(rig, SWITCH, **{name: reduced})
    assert (rig.poll(), rig.labels) == ({(check, "warn")}, HEALTHY)
    assert {fault.device for fault in rig.faults} == {GPU, NEIGHBOUR}
    set_link(rig, SWITCH, **{name: whole})
    assert rig.poll() == set()


@pytest.mark.parametrize("why", ["the slot is slower", "a radeon is idle", "it is a guest"])
def test_a_slow_link_above_a_switch_that_is_no_fault(rig, why):
    set_link(rig, SWITCH, current_link_speed="16.0")
    if why == "the slot is slower":
        set_link(rig, ROOT_PORT, max_link_speed="16.0")
    elif why == "it is a guest":
        rig.write("sys/devices/virtual/dmi/id/sys_vendor", "Amazon EC2")
    else:
        rig.write(f"{SWITCH}/vendor", "0x1002")
        set_link(rig, SWITCH, current_link_width=1)
    assert rig.poll(2) == set()


def test_the_slot_of_an_instinct_is_above_its_own_switch(box):
    rig = Rig(box("mi300x"))
    rig.write(f"{SWITCH}/vendor", "0x1002")
    set_link(rig, SWITCH, current_link_width=8, current_link_speed="2.5")
    assert rig.poll() == {("pcie-width", "warn")}


def test_a_bare_machine_of_ec2_is_no_guest(rig):
    set_link(rig, SWITCH, current_link_width=4)
    rig.write("sys/devices/virtual/dmi/id/sys_vendor", "Amazon EC2")
    rig.write("sys/devices/virtual/dmi/id/product_name", "g5g.metal")
    assert rig.poll() == {("pcie-width", "warn")}


def test_an_adapter_that_is_slower_than_it_could_be(rig):
    set_link(rig, f"{PCI}/{NIC}", current_link_speed="8.0")
    assert (rig.poll(), rig.labels) == ({("pcie-speed", "warn")}, HEALTHY)
    assert str(rig.faults[0]) == f"{NIC}: its PCIe link is 8 GT/s, and could be 32 GT/s"


@pytest.mark.parametrize("answers", [{"name": "NVIDIA GB10"}, {"c2c": True}])
def test_a_gpu_on_c2c_has_only_a_placeholder_of_a_link(rig, answers):
    rig.gpu.update(answers, pcie={"width": 1, "max_width": 16})
    rig.write(f"{PCI}/{GPU}/current_link_width", 1)
    assert rig.poll(2) == set()


@pytest.mark.parametrize(("status", "faults"), [("active", 1), ("suspended", 0)])
def test_an_amd_gpu_that_reads_as_all_ones(box, status, faults):
    rig = Rig(box("mi300x"))
    set_link(rig, f"{PCI}/{GPU}", current_link_width=63, max_link_width=63)
    rig.write(f"{PCI}/{GPU}/power/runtime_status", status)
    rig.poll(3)
    assert [fault.check for fault in rig.faults] == ["gpu-lost"] * faults
    set_link(rig, f"{PCI}/{GPU}", current_link_width=16, max_link_width=16)
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


@pytest.mark.parametrize(
    ("is_taken_out", "swapped"),
    [
        pytest.param(False, [], id="its-port-is-down"),
        pytest.param(True, [f"adapter {NIC}"], id="it-was-taken-out"),
    ],
)
def test_an_accepted_adapter_is_a_swap_only_if_it_is_gone(rig, is_taken_out, swapped):
    if is_taken_out:
        rig.remove(f"{ADAPTERS}/mlx5_0")
    else:
        rig.write(f"{PORT}/state", "1: DOWN")
    assert rig.poll(6)
    rig.accept()

    assert rig.poll() == set()
    changes = rig.desired.health.changes
    assert [one.subject for one in changes if one.what is Happening.SWAP] == swapped
