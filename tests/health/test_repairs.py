"""What happens around a repair, and what a person can say about one."""

import psutil

from nodefacts_fakes.hardware.folders import wrap_kernel_log
from tests.support.common import F, N, eventually, refused
from tests.support.health import GPU, xid

BAD_ROWS = {"remapped_rows": {"failure": True}}
NEW_CARD = {"remapped_rows": {}, "uuid": "GPU-11111111-2222-3333-4444-555555555555"}


def test_a_tainted_node_gets_a_new_card_and_has_lost_its_driver_pod(watched):
    node = watched()
    node.set_gpu(**BAD_ROWS)
    node.becomes("degraded", "replace", "False", True)
    with node.rebooting():
        node.set_gpu(**NEW_CARD)
        load_driver = node.without_driver()
    node.becomes("degraded", "replace", "False", False)
    load_driver()
    node.becomes_ok()
    assert node.record()["devices"]["nvidia"][GPU][0] == NEW_CARD["uuid"]


def test_a_taint_does_not_keep_an_unloaded_driver_from_coming_back(watched):
    node = watched("h100")
    node.log(xid(119))
    node.becomes("degraded", "reset", "False", True)
    load_driver, cards = node.without_driver(), node.record()["devices"]["nvidia"]
    for address in cards:
        node.bind(address, "")
    node.becomes("degraded", "reset", "False", False)
    for address in cards:
        node.bind(address, "nvidia")
    node.log("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05")
    load_driver()
    node.becomes_ok()


def test_nvsentinel_pauses_the_probes_for_a_reset(watched, kube):
    node = watched()
    node.set_gpu(recovery_action=1)
    node.becomes("degraded", "reset", "False", True)
    kube.label(node.name, {N + "gpu.deploy.client": "false"})
    node.agent.says("NVML probing pauses")
    agent = psutil.Process(node.agent.popen.pid)
    eventually(lambda: "paused" in node.master.status()[node.name]["unknown"].get("gpu.device", ""))
    eventually(lambda: not agent.children())
    # A probe would never end now, so it could not be missed.
    with node.machine.nvml() as nvml:
        nvml["errors"] = {"nvmlDeviceGetCount": "HANG"}
    for poll in range(3):
        node.machine.write("sys/class/infiniband/mlx5_0/fw_ver", f"{poll}\n")
        eventually(lambda poll=poll: f"'firmware': '{poll}'" in str(adapters(node)))
    assert not agent.children()
    assert node.standing() == ("degraded", "reset", "False", True)
    with node.machine.nvml() as nvml:
        nvml["errors"], nvml["devices"][3]["recovery_action"] = {}, 0
    kube.label(node.name, {N + "gpu.deploy.client": "true"})
    node.becomes_ok()


def test_what_is_accepted_in_a_pause(watched, cluster, kube):
    node = watched()
    node.set_gpu(ecc_uncorrected=1)
    node.becomes("degraded", "reset", "False", True)
    kube.label(node.name, {N + "gpu.deploy.client": "false"})
    node.agent.says("NVML probing pauses")
    said = cluster.cli("accept", node.name).stdout
    assert "the NVLinks cannot be read now" in said
    assert "has 0 NVLinks" not in said
    assert f"closes one by hand\n  {node.name}  gpu {GPU}: its memory" in said
    cluster.cli("accept", node.name, "--fault=ecc-uncorrected")
    node.becomes("unknown", None, "Unknown", False)
    assert {row["health"] for row in node.master.ask("inventory", "gpus")} == {"unknown"}


def adapters(node):
    return node.master.ask("facts", "network.adapter", f"--node={node.name}")


def test_prune_says_first_which_faults_it_drops(watched, cluster, kube):
    node = watched()
    node.log(xid(79, "\x1b[31mfallen off"))
    node.becomes("degraded", "reboot", "False", True)
    node.master.kill()
    for command in (("prune", "--dry-run"), ("adopt", "--undo", "--dry-run"), ("prune",)):
        said = " ".join(cluster.cli(*command).stderr.split())
        assert f"node {node.name} has 1 open fault, whose record is dropped: {GPU}: Xid 79" in said
        assert "\x1b" not in said
    assert not kube.annotations(node.name)


def test_a_fault_is_closed_by_hand_and_only_a_new_line_opens_it_again(watched, cluster, kube):
    node = watched()
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)
    # The record does not hear of a repeat for a minute, and it is still older than the word.
    node.log(xid(79))
    eventually(lambda: "'last': '1'" in str(node.master.ask("facts", f"--node={node.name}")))

    assert "did you mean xid?" in refused("accept", node.name, "--fault=xdi", cluster.kubeconfig)
    said = refused("accept", node.name, "--fault=sxid", cluster.kubeconfig)
    assert "those that are open are xid" in said
    assert "Closed" not in cluster.cli("accept", node.name).stdout
    said = cluster.cli("accept", node.name, "--fault=xid", "--dry-run").stdout
    assert f"Would close\n  {node.name}  gpu {GPU}: Xid 79" in said
    assert node.states() == {"xid": "open"}

    assert (
        f"Closed\n  {node.name}  gpu {GPU}"
        in cluster.cli("accept", node.name, "--fault=xid").stdout
    )
    node.becomes_ok()
    causes = [
        one["cause"] for one in cluster.cli_json("history", node.name, "gpu-health")["entries"]
    ]
    assert causes[-1] == "accept"
    node.restart_agent()
    node.master.restart().settle(node.name)
    assert node.standing() == ("ok", None, "True", False)
    with node.agent_stopped():
        wrap_kernel_log(node.root)
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)


def test_evidence_that_is_still_there_opens_an_accepted_fault_again(watched, cluster, kube):
    node = watched()
    node.set_gpu(**BAD_ROWS)
    node.becomes("degraded", "replace", "False", True)
    watch = cluster.watch()
    said = cluster.cli("accept", node.name, "--fault=remap-failure", status=1).stdout
    assert "Open again, since the evidence is still there" in said
    assert not node.ever(watch) & {"unknown", "Unknown"}
    assert {n["metadata"]["labels"][F + "gpu-health"] for n in watch.history()[node.name]} == {
        "degraded"
    }

    # Once the card is out of sight, a person's word is all that can close the fault.
    node.bind(GPU, "vfio-pci")
    with node.machine.nvml() as nvml:
        del nvml["devices"][3]
    kube.wait_for(node.name, {N + "gpu.count": "7"})
    cluster.cli("accept", node.name, "--fault=remap-failure", "--fault=remap-failure")
    eventually(lambda: "remap-failure" not in node.states())


def test_accept_shows_the_faults_that_go_with_a_card(watched, cluster):
    node = watched()
    serial = node.record()["devices"]["nvidia"][GPU][1]
    node.log(xid(79))
    node.remove_card(GPU)
    with node.machine.nvml() as nvml:
        del nvml["devices"][3]
    eventually(lambda: {"gpu-missing", "xid"} <= node.states().keys())
    assert {one["serial"] for one in node.health()["faults"]} == {serial}
    said = cluster.cli("accept", node.name, "--dry-run").stdout
    assert "7 of the 8 GPUs that it once had [gpu-missing]" in said
    (accepted,) = cluster.cli_json("accept", node.name)["nodes"]
    assert {"gpu-missing", "xid"} <= {one["check"] for one in accepted["closed"]}
    node.becomes_ok()
