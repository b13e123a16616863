"""Where a Node has no baseline yet, the node's own like devices are the evidence."""

import pytest

from tests.support.health import GPU, NIC, PCI, PORT, Rig
from tests.support.machines import pci_device, write

HEALTHY = ("ok", None, "ok")
SWITCHES = [f"{PCI}/0000:{bus}:00.0" for bus in ("18", "19", "1a", "1b")]


@pytest.fixture
def new(box):
    """Eight H100 and eight ports that no master has seen yet."""
    return Rig(box("h100-rdma"))


def keep_gpus(rig, number):
    for bus in range(0x10 + number, 0x18):
        rig.remove(f"{PCI}/0000:{bus:x}:00.0")
    del rig.nvml["devices"][number:]


@pytest.mark.parametrize(
    ("links", "failing"),
    [
        pytest.param([6, 6, 6, 4, 5, 4, 5], 4, id="a-mesh-that-has-lost-a-gpu"),
        pytest.param([6] * 4 + [5] * 4, 4, id="a-mesh-with-two-links-down"),
        pytest.param([12, 12, 11, 11], 2, id="a-board-of-four"),
        pytest.param([6, 6, 5, 5], 2, id="four-v100s"),
        pytest.param([18] * 7 + [0], 1, id="bridges-would-leave-an-even-number"),
        pytest.param([4, 4, 5, 5], 0, id="half-of-a-mesh-in-a-guest"),
        pytest.param([4, 4, 0], 0, id="one-pair-is-bridged"),
    ],
)
def test_links_without_a_majority(new, links, failing):
    keep_gpus(new, len(links))
    for switch in SWITCHES:
        new.remove(switch)
    for gpu, number in zip(new.nvml["devices"], links, strict=True):
        gpu["nvlinks"] = number
    new.poll(2)
    assert [fault.check for fault in new.faults] == ["nvlink-down"] * failing


def test_a_guest_with_six_gpus_of_a_mesh(new):
    keep_gpus(new, 6)
    new.write("sys/devices/virtual/dmi/id/sys_vendor", "QEMU")
    for switch in SWITCHES:
        new.remove(switch)
    for gpu, number in zip(new.nvml["devices"], [6, 6, 5, 5, 3, 3], strict=True):
        gpu["nvlinks"] = number
    assert new.poll(3) == set()


@pytest.mark.parametrize(("vendor", "faults"), [("NVIDIA", 8), ("QEMU", 0)])
def test_a_board_on_which_no_link_has_trained(new, vendor, faults):
    new.write("sys/devices/virtual/dmi/id/sys_vendor", vendor)
    for gpu in new.nvml["devices"]:
        gpu.update(name="NVIDIA A100-SXM4-80GB", nvlinks=0)
    new.poll(2)
    assert (len(new.faults), len(new.desired.health.unsure)) == (faults, 8 - faults)


def test_behind_switches_the_best_gpu_is_the_measure(new):
    for gpu in new.nvml["devices"][:5]:
        gpu["nvlinks"] = 14
    new.poll(2)
    assert len(new.faults) == 5


def test_seven_gpus_beside_the_switches_of_eight(new):
    keep_gpus(new, 7)
    assert (new.poll(3), new.labels) == ({("gpu-missing", "fail")}, ("degraded", "reboot", "ok"))
    for switch in SWITCHES:
        new.remove(switch)
    assert new.poll(3) == {("gpu-missing", "fail")}
    new.accept()
    assert (new.poll(3), new.labels) == (set(), HEALTHY)


@pytest.mark.parametrize("sign", ["dmi", "nvml", "a size that clouds rent"])
def test_a_guest_may_have_part_of_a_board(new, sign):
    keep_gpus(new, 4 if sign.startswith("a size") else 7)
    if sign == "dmi":
        new.write("sys/devices/virtual/dmi/id/sys_vendor", "QEMU")
    elif sign == "nvml":
        new.nvml["devices"][0]["virtualization"] = 1
    assert (new.poll(4), new.labels) == (set(), HEALTHY)


@pytest.mark.parametrize("was_seen", [True, False])
def test_part_of_a_board_is_well_again_once_its_gpus_are_back(new, was_seen):
    keep_gpus(new, 4)
    if was_seen:
        new.poll()
    cards = [new.root / PCI / f"0000:{bus:x}:00.0" for bus in range(0x10, 0x14)]
    aside = [card.rename(new.root / card.name) for card in cards]
    devices, new.nvml["devices"] = new.nvml["devices"], []
    assert new.poll(4) == {("gpu-missing", "fail")}
    for card, place in zip(aside, cards, strict=True):
        card.rename(place)
    new.nvml["devices"] = devices
    assert (new.poll(), new.labels) == (set(), HEALTHY)


def unbind_gpu(rig):
    (rig.root / PCI / GPU / "driver").unlink()
    del rig.nvml["devices"][3]


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_gpu_without_a_driver_fails_until_it_is_accepted(new, was_seen):
    if was_seen:
        new.write(f"{PCI}/{GPU}/device", "0x26b9")
        new.poll()
    unbind_gpu(new)
    assert new.poll(3) == {("gpu-lost", "fail")}
    new.accept()
    assert (new.poll(4), new.labels, new.desired.health.unsure) == (set(), HEALTHY, ())


def test_a_card_that_the_driver_declines(new):
    write(new.root, pci_device("0000:01:00.0", "0x030000", device="0x128b"))
    assert (new.poll(4), new.labels) == (set(), HEALTHY)
    assert [fault.device for fault in new.desired.health.unsure] == ["0000:01:00.0"]
    # It does not take the blame for a card that is lost, although its address comes first.
    new.gpu["errors"] = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
    new.poll()
    assert [fault.device for fault in new.faults] == [GPU]


def test_a_node_whose_only_card_is_declined_is_not_ok(box):
    rig = Rig(box("no-driver"))
    rig.nvml = {"driver_version": "580.95.05", "devices": []}
    assert (rig.poll(4), rig.labels[0]) == (set(), "unknown")


@pytest.mark.parametrize("is_a_radeon", [False, True])
def test_an_amd_gpu_that_its_driver_gives_up(box, is_a_radeon):
    rig = Rig(box("mi300x"))
    for bus in range(0x10, 0x18) if is_a_radeon else ():
        write(rig.root, pci_device(f"0000:{bus:x}:00.0", "0x030000", "0x1002", "0x744c"))
    rig.remove(f"sys/module/amdgpu/drivers/pci:amdgpu/{GPU}")
    (rig.root / PCI / GPU / "driver").unlink()
    assert (rig.poll(3), rig.labels) == ({("gpu-lost", "fail")}, ("degraded", "reboot", "ok"))
    (rig.root / PCI / GPU / "driver").symlink_to("../../drivers/amdgpu")
    bound = rig.root / "sys/module/amdgpu/drivers/pci:amdgpu" / GPU
    bound.symlink_to(f"../../../../bus/pci/devices/{GPU}")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


@pytest.mark.parametrize("state", ["2: INIT", "3: ARMED"])
def test_a_port_with_a_link_has_a_cable(new, state):
    new.write(f"{PORT}/state", state)
    assert new.poll(4) == set()
    assert (new.poll(), new.labels[2]) == ({("port-down", "fail")}, "degraded")
    # Pulling the cable repairs nothing.
    new.write(f"{PORT}/state", "1: DOWN")
    new.write(f"{PORT}/phys_state", "2: Polling")
    assert new.poll(12) == {("port-down", "fail")}
    new.write(f"{PORT}/state", "4: ACTIVE")
    assert (new.poll(11), new.labels) == (set(), HEALTHY)


@pytest.mark.parametrize("death", ["no driver", "unloaded", "off the bus"])
def test_one_dead_adapter_of_eight(new, death):
    new.remove("sys/class/infiniband/mlx5_0")
    if death == "off the bus":
        new.write(f"{PCI}/{NIC}/current_link_width", 63)
    else:
        new.remove(f"{PCI}/{NIC}/{'driver' if death == 'no driver' else 'mlx5_core.rdma.0'}")
    assert (new.poll(3), new.labels[2]) == ({("port-missing", "fail")}, "degraded")
    # An upgrade of the driver takes the twins away, and the fault stays.
    with new.machine.emptied("sys/class/infiniband"):
        assert ("port-missing", "fail") in new.poll(2)
    new.accept()
    assert (new.poll(4), new.labels) == (set(), HEALTHY)


def test_an_adapter_that_a_pod_or_a_guest_has_is_not_dead(new):
    for adapter in ("mlx5_0", "mlx5_1"):
        new.remove(f"sys/class/infiniband/{adapter}")
    new.remove(f"{PCI}/{NIC}/mlx5_core.rdma.0")
    new.remove(f"{PCI}/{NIC}/driver")
    (new.root / PCI / NIC / "driver").symlink_to("../../drivers/vfio-pci")
    assert (new.poll(6), new.labels) == (set(), HEALTHY)
