"""A broken node must not say `ok`, whatever is restarted, paused or out of sight."""

import os

import pytest
import yaml

from nodefacts_fakes.hardware.folders import reboot, wrap_kernel_log
from tests.support.common import OURS, F, N, cli, eventually
from tests.support.health import GPU, PCI, xid
from tests.support.kube import NODES
from tests.support.watched import CONFIG, TAINT, Watched, master_with_taints

SXID = "nvidia-nvswitch0: SXid (PCI:0000:18:00.0): 22003, Fatal, Link 3"
QUICK_SILENCE = {"health": {"conditions": True, "silence": "4s"}}
BAD_ROWS = {"remapped_rows": {"failure": True}}


def lose_the_log(root):
    (root / "dev/kmsg").unlink()
    os.mkfifo(root / "dev/kmsg")


@pytest.mark.parametrize("mishap", [wrap_kernel_log, lose_the_log])
def test_a_fault_of_the_log_outlives_the_ring_and_the_agent(watched, cluster, kube, mishap):
    node = watched()
    node.set_gpu(recovery_action=None)
    node.log(SXID, xid(48))
    node.becomes("degraded", "reboot", "False", True).records(sxid="open", xid="open")
    node.master.settle(node.name)
    before = kube.node(node.name)
    with node.agent_stopped():
        mishap(node.root)
    node.master.restart().settle(node.name)
    assert kube.node(node.name) == before
    assert {one["check"] for one in node.health()["faults"]} == {"sxid", "xid"}
    with node.rebooting():
        pass
    node.becomes_ok()


def test_an_xid_for_which_the_driver_asks_nothing_fails_and_later_warns(watched, cluster):
    node, codes = watched(), (48, 64, 74, 109, 119)
    watch = cluster.watch()
    node.log(*map(xid, codes))
    node.becomes("degraded", "reset", "Unknown", True)
    assert node.condition()["reason"] == "Unbacked"
    node.let_pass(1700)
    node.restart_agent()
    assert [one["level"] for one in node.health()["faults"]] == ["fail"] * len(codes)
    node.let_pass(100)
    node.becomes_ok()
    assert [one["level"] for one in node.health()["faults"]] == ["warn"] * len(codes)
    assert "False" not in node.ever(watch)

    # Now the driver asks, as it does at the third timeout in a row, and a reset then ends them all.
    node.set_gpu(recovery_action=1)
    node.log(xid(119))
    node.becomes("degraded", "reset", "False", True)
    eventually(
        lambda: all(
            one.get("probed") == "asked" for one in node.record()["faults"] if "code" in one
        )
    )
    node.set_gpu(recovery_action=0)
    node.becomes_ok().records()


def test_a_card_that_must_be_replaced_goes_to_vfio(watched, kube):
    node = watched()
    node.set_gpu(**BAD_ROWS)
    node.becomes("degraded", "replace", "False", True)
    node.bind(GPU, "vfio-pci")
    with node.machine.nvml() as nvml:
        del nvml["devices"][3]
    kube.wait_for(node.name, {N + "gpu.count": "7"})
    node.restart_agent()
    assert node.standing() == ("degraded", "replace", "False", True)


def test_that_card_is_there_after_a_reboot_before_the_driver(watched, kube):
    node = watched()
    node.set_gpu(**BAD_ROWS)
    node.becomes("degraded", "replace", "False", True)
    with node.rebooting():
        load_driver = node.without_driver()
    node.becomes("degraded", "replace", "False", False).records(remap_failure="unverified")
    said = cli("health", node.name, "--master", node.master.query, status=1).stdout
    assert "The fault cannot be verified until the driver is up" in said
    # Neither the settle nor the brake may delay the taint's return, so both are set against it.
    node.master.configure(CONFIG | {"brake": {"settle": "1h", "minimum": 1, "share": 0.01}})
    load_driver()
    node.becomes("degraded", "replace", "False", True).records(remap_failure="open")
    assert not kube.held()


def test_a_pause_stops_only_nvml(watched, kube):
    node = watched()
    kube.label(node.name, {N + "gpu.deploy.client": "paused-for-driver-upgrade"})
    node.agent.says("NVML probing pauses")
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)
    node.remove_card(GPU)
    node.records(xid="open", gpu_missing="open")


def test_a_pause_is_honoured_for_an_hour_through_any_restart(watched, kube):
    node = watched()
    kube.label(node.name, {N + "gpu.deploy.client": "paused-for-driver-upgrade"})
    node.agent.says("NVML probing pauses")
    eventually(lambda: "paused_since" in node.record())
    node.set_gpu(**BAD_ROWS)
    node.let_pass(3000)
    node.restart_agent()
    node.master.restart().settle(node.name)
    assert node.standing() == ("ok", None, "True", False)
    node.let_pass(600)
    node.becomes("degraded", "replace", "False", True)
    assert "paused for over an hour" in str(node.master.status()[node.name]["problems"])

    # The next probe is ten minutes away, unless the pause ends.
    node.set_gpu(remapped_rows={})
    node.machine.feature_file("some=polls\n")
    kube.wait_for(node.name, {F + "some": "polls", F + "gpu-health": "degraded"})
    kube.label(node.name, {N + "gpu.deploy.client": "true"})
    node.becomes_ok()


def test_what_mig_manager_leaves_behind_is_no_pause(cluster, kube, box):
    machine, master = box("h100-rdma"), master_with_taints(cluster)
    kube.add_node("node", {N + "gpu.deploy.nvsm": "paused-for-mig-change"})
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {N + "gpu.count": "8", F + "gpu-health": "ok"})
    with machine.nvml() as nvml:
        nvml["devices"][3] |= BAD_ROWS
    kube.wait_for("node", {F + "gpu-health": "degraded"})


@pytest.mark.parametrize("has_conditions", [True, False])
def test_a_node_whose_agent_has_died_is_unknown_and_named(cluster, kube, box, has_conditions):
    master = cluster.master(config={"health": {"conditions": has_conditions, "silence": "4s"}})
    node, status = (
        Watched(cluster, master, box("h100-rdma")),
        lambda s: s if has_conditions else None,
    )
    node.becomes("ok", None, status("True"), False)
    node.agent.kill()
    for hardware in ("gpu", "rdma"):
        node.becomes("unknown", None, status("Unknown"), False, hardware=hardware)
    assert master.metric("node_silent", node=node.name) == 1
    assert master.metric("nodes_by_health", hardware="gpu", status="unknown") == 1
    assert cluster.cli_json("history", node.name)["entries"][-1]["cause"] == "silence"
    node.agent.start()
    node.becomes("ok", None, status("True"), False)
    assert master.metric("node_silent") == 0


def test_a_faulty_nodes_agent_dies_and_the_master_restarts(watched, kube):
    node = watched(**QUICK_SILENCE)
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)
    node.agent.kill()
    node.becomes("unknown", None, "Unknown", True, hardware="rdma")
    before = kube.node(node.name)
    for _ in range(2):
        eventually(lambda: node.master.metric("node_silent", node=node.name) == 1)
        assert node.standing() == ("degraded", "reboot", "False", True)
        said = cli("health", "--master", node.master.query, status=1).stdout
        assert f"gpu {GPU}  fail  Xid 79" in said
        assert node.master.metric("nodes_with_fault", check="xid", level="fail") == 1
        assert "Xid 79" in str(node.master.status()[node.name]["problems"])
        assert "degraded" in str(node.master.ask("inventory", "nodes"))
        # A new leader need not wait to know that this node is silent.
        node.master.write_config(yaml.safe_dump(CONFIG))
        node.master.restart()
    assert kube.node(node.name) == before


def test_time_in_which_no_stream_could_be_accepted_is_no_silence(cluster, kube, box):
    proxy = cluster.proxy()
    master = cluster.master(config=QUICK_SILENCE, tls=True, proxy=proxy)
    machine = box("t4")
    kube.add_node("node")
    agent = cluster.agent(master, "node", *machine.flags, tls=True)
    kube.wait_for("node", {F + "gpu-health": "ok"})
    outage = proxy.fail("^POST .*/tokenreviews", 500, times=float("inf"))
    # A second agent, which is always turned away, shows the outage before the first one goes.
    other = cluster.agent(master, "other", *machine.flags, tls=True)
    eventually(lambda: outage.hits)
    agent.kill()
    # An agent's eighth try comes more than six seconds after its first.
    hits = outage.hits
    eventually(lambda: outage.hits >= hits + 9)
    assert kube.labels("node")[F + "gpu-health"] == "ok"
    proxy.release(outage)
    other.wait_until_ready()
    kube.wait_for("node", {F + "gpu-health": "unknown"})


def test_an_ethernet_port_does_not_stand_in_for_a_dead_rail(watched, kube):
    def with_ethernet(machine):
        for name, value in (("link_layer", "Ethernet"), ("state", "1: DOWN")):
            machine.write(f"sys/class/infiniband/mlx5_7/ports/1/{name}", f"{value}\n")

    node = watched(prepare=with_ethernet)
    node.set_port("mlx5_0", False)
    node.records(port_down="suspected")
    node.let_pass(240)
    node.becomes("degraded", None, "False", True, hardware="rdma")
    node.set_port("mlx5_7", True)
    eventually(lambda: node.health()["baseline"].endswith("8 ports"))
    assert node.standing("rdma") == ("degraded", None, "False", True)


@pytest.mark.parametrize("reboots", [False, True])
def test_a_node_that_lacks_a_gpu_is_deleted_and_registers_again(watched, kube, reboots):
    node = watched()
    node.remove_card(GPU)
    with node.machine.nvml() as nvml:
        del nvml["devices"][3]
    node.becomes("degraded", "reboot", "False", True)
    kube.delete(f"{NODES}/{node.name}")
    eventually(lambda: node.name not in node.master.status())
    if reboots:
        node.agent.kill()
        reboot(node.root)
        node.agent.start()
    # The taint and the condition have passed the gate before, so they do not wait again.
    node.master.configure(CONFIG | {"brake": {"settle": "1h"}})
    kube.add_node(node.name)
    node.becomes("degraded", "reboot", "False", True)


def test_another_machine_under_the_same_name_starts_afresh(watched, cluster, kube, box):
    node = watched()
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)
    node.agent.kill()
    kube.delete(f"{NODES}/{node.name}")
    successor = box("h100-rdma", "successor")
    for bus in range(0x14, 0x18):
        (successor.root / PCI / f"0000:{bus:x}:00.0").unlink()
    with successor.nvml() as nvml:
        del nvml["devices"][4:]
    successor.name = node.name
    assert Watched(cluster, node.master, successor).becomes_ok().states() == {}


def test_a_record_that_is_removed_by_hand_is_put_back(watched, kube):
    node = watched()
    node.log(SXID)
    node.becomes("degraded", "reboot", "False", True)
    with node.agent_stopped():
        wrap_kernel_log(node.root)
    kube.patch(f"{NODES}/{node.name}", {"metadata": {"annotations": {OURS + "health": None}}})
    node.records(sxid="open")
    assert node.standing() == ("degraded", "reboot", "False", True)


def test_a_held_condition_says_so_and_its_hold_ends_as_the_others_recover(cluster, kube, box):
    master = master_with_taints(cluster)
    nodes = [Watched(cluster, master, box("t4", f"n{number}")) for number in range(7)]
    for node in nodes:
        node.becomes_ok()
    for node in nodes:
        node.log(xid(79, slot="0000:10:00"))
        eventually(lambda node=node: node.condition()["status"] != "True")
    *others, last = nodes
    assert kube.held() == [node.name for node in nodes[2:]]
    assert last.standing() == ("degraded", "reboot", "Unknown", False)
    assert last.condition()["reason"] == "Held"
    assert "Xid 79" in last.condition()["message"]
    assert TAINT in kube.annotations(last.name)[OURS + "held"]

    master.restart().settle(*(node.name for node in nodes))
    for node in others[2:]:
        with node.rebooting():
            pass
        node.becomes_ok()
    # With the two that were let through, it is still three nodes of seven.
    assert kube.held() == [last.name]
    with others[0].rebooting():
        pass
    last.becomes("degraded", "reboot", "False", True)
    assert not kube.held()
