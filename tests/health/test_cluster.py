"""Health on a real API server: the baseline, the conditions, the brake, Events and metrics."""

import shutil

import yaml

from nodefacts_fakes.hardware.folders import log_to_kernel
from tests.support.common import OURS, ROOT, F, N, cli, eventually, refused
from tests.support.health import GPU, PCI, xid
from tests.support.kube import NODES
from tests.support.wire import facts_of, without_nvml

HEALTH, REMEDY = F + "gpu-health", F + "gpu-remedy"
ON = {"health": {"conditions": True}}
THEIRS = {"type": "KernelDeadlock", "status": "False", "reason": "Fine", "message": "fine"}


def conditions(kube, name):
    return {one["type"]: one for one in kube.node(name)["status"].get("conditions", ())}


def wait_for_condition(kube, name, status, kind="GPUHealthy"):
    eventually(lambda: conditions(kube, name).get(kind, {}).get("status") == status)
    return conditions(kube, name)[kind]


def set_condition(kube, name, condition):
    listed = list((conditions(kube, name) | {condition["type"]: condition}).values())
    kube.patch(f"{NODES}/{name}/status", {"status": {"conditions": listed}})


def having(kube, names, status):
    return [n for n in names if conditions(kube, n).get("GPUHealthy", {}).get("status") == status]


def test_seven_of_eight_gpus_across_a_restart_is_degraded_until_accepted(cluster, kube, box):
    machine = box("h100")
    kube.add_node("node")
    master = cluster.master()
    agent = cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {N + "gpu.count": "8", HEALTH: "ok"})
    agent.kill()
    master.kill()
    shutil.rmtree(machine.root / PCI / GPU)
    with machine.nvml() as nvml:
        del nvml["devices"][3]
    master = cluster.master()
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {N + "gpu.count": "7", HEALTH: "degraded", REMEDY: "reboot"})
    said = cli("health", "--master", master.query, status=1).stdout
    assert f"gpu {GPU}  fail  the node has 7 of the 8 GPUs that it once had" in said
    assert "1 node: 1 failing." in said

    assert "did you mean node?" in refused("accept", "node", "nod", cluster.kubeconfig)
    assert "8 GPUs, 144 NVLinks" in cluster.cli("accept", "node", "--dry-run").stdout
    assert GPU in kube.annotations("node")[OURS + "baseline"]
    assert f"GPU {GPU} is gone" in cluster.cli("accept", "node").stdout
    kube.wait_for("node", {HEALTH: "ok", REMEDY: None})
    assert master.ask("health", "node")["nodes"][0]["baseline"] == "7 GPUs, 126 NVLinks, 0 ports"


def test_an_xid_from_the_log_to_the_taint_and_back(cluster, kube, box):
    machine = box("h100-rdma")
    kube.add_node("node")
    set_condition(kube, "node", THEIRS)
    others = conditions(kube, "node")
    kube.apply(yaml.safe_load((ROOT / "deploy/examples/taint-on-fault.yaml").read_text()))
    # With no poll, only the log's own event can bring the news.
    master = cluster.master(config=ON | {"enableTaints": True, "core": {"sleepInterval": "1h"}})
    agent = cluster.agent(master, "node", *machine.flags)
    wait_for_condition(kube, "node", "True")
    wait_for_condition(kube, "node", "True", "RDMAHealthy")
    watch = cluster.watch()
    for occasion in (1, 2):
        with machine.nvml() as nvml:
            del nvml["devices"][3]["recovery_action"]
        log_to_kernel(machine.root, *[xid(119, "Timeout")] * 1000)
        bad = wait_for_condition(kube, "node", "False")
        assert (bad["reason"], bad["message"]) == (
            "Xid",
            f"nodefacts: {GPU}: Xid 119: Timeout; remedy: reset",
        )
        assert "example.com/hardware-fault" in str(kube.taints("node"))
        eventually(lambda occasion=occasion: len(kube.events("HardwareFault")) == occasion)
        assert master.metric("nodes_with_fault", check="xid", level="fail") == 1
        assert master.metric("nodes_by_health", hardware="gpu", status="degraded") == 1

        if occasion == 1:
            before = kube.node("node")
            agent.restart()
            master.restart().settle("node")
            assert kube.node("node") == before

        with machine.nvml() as nvml:
            nvml["devices"][3]["recovery_action"] = 0
        log_to_kernel(
            machine.root, xid(154, "GPU recovery action changed from 0x1 (x) to 0x0 (None)")
        )
        wait_for_condition(kube, "node", "True")
        eventually(lambda: "hardware-fault" not in str(kube.taints("node")))
    for state in watch.history()["node"]:
        labels = state["metadata"]["labels"]
        assert (REMEDY in labels) == (labels[HEALTH] == "degraded")
    assert others.items() <= conditions(kube, "node").items()
    master.kill()
    agent.kill()
    cluster.cli("prune")
    assert (conditions(kube, "node"), kube.annotations("node")) == (others, {})


def test_a_fault_everywhere_shows_in_every_label_and_the_brake_holds_the_conditions(cluster, kube):
    config = {"health": {"conditions": True, "silence": "1h"}}
    master, names = cluster.fleet(8, "h100-rdma", config=config)
    assert having(kube, names, "True") == names
    for name in names:
        master.report(name, facts_of("h100-lost"))
        kube.wait_for(name, {HEALTH: "degraded", REMEDY: "reboot"})
        eventually(lambda name=name: name in having(kube, [name], "False") + kube.held())
    assert (having(kube, names, "False"), kube.held()) == (names[:2], names[2:])
    assert (
        "the brake keeps GPUHealthy"
        in master.ask("health", names[2], status=1)["nodes"][0]["notes"][-1]
    )
    assert "the brake holds the change" in master.explain(names[2], "GPUHealthy")["note"]

    # Neither a new master nor an agent that is still starting lets go of the hold.
    master.restart()
    for facts in (without_nvml(facts_of("h100-rdma"), pending=True), facts_of("h100-lost")):
        for name in names:
            master.report(name, facts)
        master.settle(*names)
        assert (having(kube, names, "False"), kube.held()) == (names[:2], names[2:])

    master.report(names[-1], facts_of("h100-rdma"))
    eventually(lambda: kube.held() == names[2:-1])
    cluster.cli("approve", "GPUHealthy")
    eventually(lambda: having(kube, names, "False") == names[:-1] and not kube.held())


def test_one_reading_turns_no_condition_false(cluster, kube):
    config = {"health": {"conditions": True, "silence": "1h"}, "brake": {"settle": "1h"}}
    master, (name,) = cluster.fleet(1, "h100-rdma", config=config)
    master.report(name, facts_of("h100-lost"))
    kube.wait_for(name, {HEALTH: "degraded"})
    assert master.waiting(name)["GPUHealthy"]["step"] == "settle"
    assert conditions(kube, name)["GPUHealthy"]["status"] == "True"


def test_silence_gives_unknown_also_under_a_master_that_never_heard_the_node(cluster, kube, box):
    machine, config = box("t4"), {"health": {"conditions": True, "silence": "2s"}}
    kube.add_node("node")
    master = cluster.master(config=config)
    for restarts_master in (False, True):
        agent = cluster.agent(master, "node", *machine.flags)
        wait_for_condition(kube, "node", "True")
        labels = kube.labels("node")
        if restarts_master:
            master.kill()
        agent.kill()
        if restarts_master:
            master.restart()
        assert wait_for_condition(kube, "node", "Unknown")["reason"] == "AgentSilent"
        assert kube.labels("node") == labels | {HEALTH: "unknown"}
    assert "RDMAHealthy" not in conditions(kube, "node")


def test_conditions_are_renamed_repaired_turned_off_and_never_taken_from_others(cluster, kube):
    def configure(**health):
        master.configure({"health": {"silence": "1h", **health}})

    master, (name,) = cluster.fleet(1, "h100-rdma")
    set_condition(kube, name, THEIRS)
    others = conditions(kube, name)
    assert not {"GPUHealthy", "RDMAHealthy"} & others.keys()
    configure(conditions=True)
    ours = wait_for_condition(kube, name, "True")
    set_condition(kube, name, ours | {"status": "False", "message": "by hand"})
    wait_for_condition(kube, name, "True")

    configure(conditions=True, gpuCondition="example.com/GPUReady", rdmaCondition=THEIRS["type"])
    eventually(lambda: conditions(kube, name).keys() == {*others, "example.com/GPUReady"})
    assert master.status()[name]["contested"] == [THEIRS["type"]]
    configure()
    eventually(lambda: conditions(kube, name) == others)
    assert OURS + "conditions" not in kube.annotations(name)


def test_accept_names_the_uneven_nvlinks_that_it_accepts(cluster, kube, box):
    machine = box("h100")
    with machine.nvml() as nvml:
        nvml["devices"][3]["nvlinks"] = 16
    kube.add_node("node")
    cluster.agent(cluster.master(), "node", *machine.flags)
    kube.wait_for("node", {HEALTH: "degraded"})
    assert (
        f"node  GPU {GPU} has 16 NVLinks, and most of the node's GPUs have 18"
        in cluster.cli("accept", "node").stdout
    )
    kube.wait_for("node", {HEALTH: "ok"})
