"""A healthy node must not be condemned by what passes, or by what it once was."""

import pytest

from nodefacts_fakes.hardware.folders import log_to_kernel
from tests.support.common import OURS, N, eventually
from tests.support.health import GPU, PCI, xid
from tests.support.machines import pci_device, write
from tests.support.watched import Watched, master_with_taints

WELL = {"ok", "True"}
# Tests turn this wait off, unless they name it.
CONFIRM = {"brake": {"confirm": "2m"}}
LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05"
FABRIC = {"cluster_uuid": "7b968a6d-c8aa-45e1-9e07-e1e51be99c31", "clique_id": 1}


def test_a_virtual_function_shows_before_its_link(watched, cluster, kube):
    node, watch = watched(**CONFIRM), cluster.watch()
    baseline = kube.annotations(node.name)[OURS + "baseline"]
    function = node.root / PCI / "0000:13:00.4"
    draft = write(node.root / "draft", pci_device(function.name, "0x030200", device="0x2330"))
    (draft / PCI / function.name).rename(function)
    node.records(gpu_lost="suspected")
    (function / "physfn").symlink_to(f"../{GPU}")
    node.records()
    eventually(lambda: "rises" not in node.record())
    assert (node.ever(watch), kube.annotations(node.name)[OURS + "baseline"]) == (WELL, baseline)


def test_an_uncabled_port_is_up_for_a_moment(watched, cluster):
    def uncabled(machine):
        machine.write("sys/class/infiniband/mlx5_7/ports/1/state", "1: DOWN\n")

    node, watch = watched(prepare=uncabled, **CONFIRM), cluster.watch()
    node.set_port("mlx5_7", True)
    eventually(lambda: "rises" in node.record())
    node.set_port("mlx5_7", False)
    eventually(lambda: "rises" not in node.record())
    assert (node.health()["baseline"][-7:], node.states(), node.ever(watch)) == (
        "7 ports",
        {},
        WELL,
    )

    # One that stays up joins the baseline, and a restart does not begin its wait again.
    node.set_port("mlx5_7", True)
    eventually(lambda: "rises" in node.record())
    node.let_pass(100)
    node.restart_agent()
    node.let_pass(20)
    eventually(lambda: node.health()["baseline"].endswith("8 ports"), timeout=15)


@pytest.mark.parametrize("sign", ["the product", "the label, first", "the label, later"])
def test_a_cloud_machine_is_resized(watched, cluster, kube, sign):
    def relabel(size):
        kube.label(node.name, {"node.kubernetes.io/instance-type": size})
        node.master.settle(node.name)

    node, watch = watched(), cluster.watch()
    relabel("a3-highgpu-8g")
    eventually(lambda: "instance_type" in node.record()["machine"])
    with node.rebooting():
        for bus in range(0x14, 0x18):
            node.remove_card(f"0000:{bus:x}:00.0")
        with node.machine.nvml() as nvml:
            del nvml["devices"][4:]
        if sign == "the product":
            node.machine.write("sys/devices/virtual/dmi/id/product_name", "g6.12xlarge\n")
        elif sign == "the label, first":
            relabel("a3-highgpu-4g")
    if sign == "the label, later":
        relabel("a3-highgpu-4g")
    else:
        assert node.ever(watch) == WELL
    node.becomes_ok()
    assert node.health()["baseline"] == "4 GPUs, 72 NVLinks, 8 ports"


def test_the_cards_are_replaced_by_another_model(watched, cluster, kube):
    node, watch = watched(), cluster.watch()
    with node.rebooting(), node.machine.nvml() as nvml:
        for index, gpu in enumerate(nvml["devices"]):
            gpu.update(name="NVIDIA L40S", nvlinks=0, uuid=f"GPU-{index:08}{gpu['uuid'][12:]}")
            node.machine.write(f"{PCI}/0000:{0x10 + index:x}:00.0/device", "0x26b9\n")
    kube.wait_for(node.name, {N + "gpu.product": "NVIDIA-L40S"})
    assert (node.health()["baseline"], node.states()) == ("8 GPUs, 0 NVLinks, 8 ports", {})
    assert node.ever(watch) == WELL


def test_an_old_xid_and_then_a_reload_on_a_driver_without_recovery_actions(cluster, box):
    machine, watch = box("h100"), cluster.watch()
    machine.write("proc/uptime", "9000000.00 1.00\n")
    log_to_kernel(machine.root, xid(119), seconds=1000)
    log_to_kernel(machine.root, LOADED, seconds=2000)
    node = Watched(cluster, master_with_taints(cluster), machine).becomes_ok()
    assert node.ever(watch) - {"node.kubernetes.io/not-ready"} == WELL

    node.log(xid(119))
    node.becomes("degraded", "reset", "False", True)
    node.log(LOADED)
    node.becomes_ok()


def test_an_old_xid_for_which_the_driver_asks_nothing_only_warns(cluster, box):
    machine, watch = box("h100-rdma"), cluster.watch()
    machine.write("proc/uptime", "9000000.00 1.00\n")
    log_to_kernel(machine.root, xid(119), seconds=1000)
    node = Watched(cluster, master_with_taints(cluster), machine).becomes_ok()
    assert node.ever(watch) - {"node.kubernetes.io/not-ready"} == WELL
    assert node.states() == {"xid": "faded"}


def test_a_card_has_no_driver_on_its_way_to_vfio(watched, cluster):
    node, watch = watched(**CONFIRM), cluster.watch()
    with node.agent_stopped(), node.machine.nvml() as nvml:
        node.bind(GPU, "")
        del nvml["devices"][3]
    node.records(gpu_lost="suspected")
    node.let_pass(20)
    assert [one["check"] for one in node.health()["unconfirmed"]] == ["gpu-lost"]
    node.bind(GPU, "vfio-pci")
    node.records()
    assert node.ever(watch) == WELL

    # A card that stays without a driver has failed.
    node.bind(GPU, "")
    node.records(gpu_lost="suspected")
    node.let_pass(120)
    node.becomes("degraded", "reboot", "False", True)


def test_the_agent_restarts_while_a_switch_does(watched, cluster):
    node, watch = watched(), cluster.watch()
    node.set_port("mlx5_0", False)
    node.records(port_down="suspected")
    node.let_pass(25)
    node.restart_agent()
    node.set_port("mlx5_0", True)
    node.records()
    assert node.ever(watch) == WELL

    # The four minutes are not begun again either, and neither are the ten that follow.
    node.set_port("mlx5_0", False)
    node.records(port_down="suspected")
    node.let_pass(120)
    node.restart_agent()
    node.master.restart().settle(node.name)
    assert node.standing("rdma") == ("ok", None, "True", False)
    node.let_pass(115)
    node.becomes("degraded", None, "False", True, hardware="rdma")
    node.set_port("mlx5_0", True)
    node.records(port_down="recovering")
    node.let_pass(400)
    node.restart_agent()
    assert node.standing("rdma") == ("degraded", None, "False", True)
    node.let_pass(200)
    node.becomes_ok("rdma")


def test_a_whole_rack_recovers_its_routes(cluster, kube, box):
    master = master_with_taints(cluster, brake={"settle": "5s"})
    nodes = [Watched(cluster, master, box("gb200", f"n{number}")) for number in range(6)]
    for node in nodes:
        node.becomes_ok()
    watch = cluster.watch()
    for node in nodes:
        with node.machine.nvml() as nvml:
            for gpu in nvml["devices"]:
                gpu["fabric"]["health_mask"] = 0x1A6
    for node in nodes:
        node.records(fabric="suspected")
        node.let_pass(400)
    assert all(node.ever(watch) == WELL for node in nodes)

    # It goes on for over ten minutes. The master is stopped so that all nodes get there together.
    master.kill()
    for node in nodes:
        node.let_pass(200)
    master.restart()
    eventually(lambda: len(kube.held()) == len(nodes))
    for node in nodes:
        node.becomes("degraded", "inspect", "Unknown", False)
        assert node.ever(watch) == {*WELL, "degraded", "Unknown"}


def test_a_reboot_costs_one_write_and_a_node_without_such_hardware_none(cluster, kube, box):
    master = master_with_taints(cluster)
    node, bare = (Watched(cluster, master, box(name, name)) for name in ("h100-rdma", "cpu"))
    node.becomes_ok()
    master.settle(node.name, bare.name)
    before = len(cluster.node_writes())
    with bare.rebooting(), node.rebooting():
        node.machine.write("proc/uptime", "40.00 1.00\n")
        node.set_port("mlx5_0", False)
        node.set_gpu(nvlinks=4)
    assert {one["check"] for one in node.health()["unconfirmed"]} == {"port-down", "nvlink-down"}
    node.set_port("mlx5_0", True)
    node.set_gpu(nvlinks=18)
    eventually(lambda: not node.health()["unconfirmed"])
    node.machine.write("proc/uptime", "700.00 1.00\n")
    node.restart_agent()
    assert cluster.node_writes()[before:] == [node.name]
    stored = [kube.annotations(node.name)[OURS + name] for name in ("baseline", "health")]
    assert sum(map(len, stored)) <= 2048
