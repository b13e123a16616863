"""This version beside the last release: mixed, upgraded to and rolled back from."""

import json
import signal

import pytest

from nodefacts_core.version import VERSION
from nodefacts_fakes.cluster.processes import free_port
from nodefacts_fakes.hardware.folders import log_to_kernel
from tests.support.common import OURS, F, N, cli, cli_json, eventually
from tests.support.gangs import ASW
from tests.support.health import GPU, PCI, xid
from tests.support.release import LAST_RELEASE, install_release, run_old

HEALTH = F + "gpu-health"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"), LAST_RELEASE)


def test_every_mix_through_an_upgrade_and_a_rollback(old, cluster, kube, box, file):
    machine, port = box("h100-rdma"), free_port()
    racks = f"--topology-map={file('nodes: {node: [leaf]}')}"
    kube.add_node("node", {"karpenter.sh/nodepool": "gpu"})
    watch, baselines = cluster.watch(), set()
    for step, (of_master, of_agent) in enumerate([(old, old), ({}, old), ({}, {}), (old, {})]):
        master = cluster.master(racks, port=port, env=of_master)
        agent = cluster.agent(master, "node", *machine.flags, env=of_agent)
        # There are enough changes of one key for this version's history to fold them.
        for value in (f"{step}a", f"{step}b", f"{step}c"):
            machine.feature_file(f"step={value}\n")
            kube.wait_for("node", {F + "step": value, N + "gpu.count": "8", ASW: "leaf"})
        master.settle("node")
        baselines.add(kube.annotations("node")[OURS + "baseline"])
        theirs = json.loads(run_old(old, "status", "--master", master.query, "-ojson"))
        assert theirs["summary"]["gpus"] == master.ask("status")["summary"]["gpus"] == 8
        assert master.ask("health")["nodes"][0]["gpu"] == "ok"
        said = cli("status", "--master", master.query, "--problems").stdout
        master_version, agent_version = (
            "0.1.0" if one else VERSION for one in (of_master, of_agent)
        )
        assert f"The master runs nodefacts {master_version}." in said
        assert (f"This command is nodefacts {VERSION}." in said) == bool(of_master)
        is_named = f"Agents run another version, {agent_version}, on node." in said
        assert is_named == (of_master != of_agent)
        if step == 2:
            eventually(lambda: '"r":' in kube.annotations("node")[OURS + "history"])
            assert {OURS + "registered", OURS + "protected"} <= kube.annotations("node").keys()
        for process in (agent, master):
            process.kill()
    assert (watch.lost_labels(), len(baselines)) == (set(), 1)
    history = json.loads(run_old(old, "history", "node", cluster.kubeconfig, "-ojson"))
    assert history["entries"][0]["cause"] == "first report"
    run_old(old, "prune", cluster.kubeconfig)
    assert kube.annotations("node") == {}


@pytest.mark.parametrize("machine", ["h100-lost", "h100-worn", "mi300x"])
def test_its_snapshots_with_health_open_whole(old, machine, tmp_path):
    run_old(old, "snapshot", tmp_path / "host.tar.gz", f"--fake={machine}")
    for command in ("labels", "facts"):
        flags = (command, "--root", tmp_path / "host.tar.gz")
        ours, theirs = cli_json(*flags), json.loads(run_old(old, *flags, "-ojson"))
        # A logged event now has its lines' numbers, and the master says what has recovered.
        for view, differing in ((ours, ("first", "last", "probed")), (theirs, ())):
            for event in view.get("instances", {}).get("health.log", {}).get("elements", ()):
                for name in ("recovered", *differing):
                    event["attributes"].pop(name, None)
        # One next step has other words.
        for problem in theirs.get("problems", ()):
            problem["message"] = problem["message"].replace(
                "it is built that way", "the machine is built with fewer NVLinks"
            )
        # A card now has its model and its place too.
        for card in ours.get("instances", {}).get("health.pci", {}).get("elements", ()):
            for name in ("model", "pci_path"):
                card["attributes"].pop(name, None)
        assert ours == theirs


def test_faults_stay_and_mended_ones_stay_away_in_every_mix(old, cluster, kube, box):
    ill, mended, port = box("h100-rdma", "ill"), box("h100-rdma", "mended"), free_port()
    config = {"health": {"conditions": True}}
    log_to_kernel(
        mended.root, xid(119), xid(154, "GPU recovery action changed from 0x1 (x) to 0x0 (None)")
    )
    for machine in (ill, mended):
        kube.add_node(machine.name)
    for step, (of_master, of_agent) in enumerate(
        [(old, old), (old, {}), ({}, old), ({}, {}), (old, {}), (old, old), ({}, {})]
    ):
        master = cluster.master(config=config, port=port, env=of_master)
        agents = [cluster.agent(master, m.name, *m.flags, env=of_agent) for m in (ill, mended)]
        if step == 0:
            kube.wait_for("ill", {HEALTH: "ok"})
            (ill.root / PCI / GPU).unlink()
            with ill.nvml() as nvml:
                del nvml["devices"][3]
                nvml["devices"][0]["remapped_rows"] = {"failure": True}
            kube.wait_for("ill", {F + "gpu-remedy": "replace", N + "gpu.count": "7"})
            kube.wait_for("mended", {HEALTH: "ok"})
            eventually(lambda: '"False"' in json.dumps(kube.node("ill")["status"]))
            watch, baseline = cluster.watch(), kube.annotations("ill")[OURS + "baseline"]
        master.settle("ill", "mended")
        theirs = master.ask("health", "ill", status=1)["nodes"][0]["faults"]
        assert {fault["check"] for fault in theirs} == {"gpu-missing", "remap-failure"}
        for process in (*agents, master):
            process.kill()
    history = watch.history()
    for name, expected in (("ill", ("degraded", "replace")), ("mended", ("ok", None))):
        labels = (state["metadata"]["labels"] for state in history[name])
        assert {(one[HEALTH], one.get(F + "gpu-remedy")) for one in labels} == {expected}
    assert all('"False"' in json.dumps(state["status"]) for state in history["ill"])
    assert kube.annotations("ill")[OURS + "baseline"] == baseline

    # The release's `accept` writes the baseline alone, and this master takes its word.
    master = cluster.master(config=config, port=port)
    cluster.agent(master, "ill", *ill.flags)
    master.settle("ill")
    run_old(old, "accept", "ill", cluster.kubeconfig)
    eventually(
        lambda: (
            "gpu-missing" not in str(json.loads(kube.annotations("ill")[OURS + "health"])["faults"])
        )
    )
    assert kube.labels("ill")[F + "gpu-remedy"] == "replace"


def test_a_rolling_upgrade_of_two_replicas_loses_no_label_and_no_fault(old, cluster, kube, box):
    machines = {"older": box("h100", "older"), "newer": box("h100", "newer")}
    first = cluster.master("--leader-elect", env=old, tls=True)
    first.says("is the leader now")
    second = cluster.master("--leader-elect", tls=True)
    for (name, machine), env in zip(machines.items(), (old, {}), strict=True):
        kube.add_node(name)
        cluster.agent([first, second], name, *machine.flags, env=env, tls=True)
        kube.wait_for(name, {HEALTH: "ok"})
    watch = cluster.watch()
    # The second handover is from this version, and back to the release.
    for leader, failing in ((first, "older"), (second, "newer")):
        leader.popen.send_signal(signal.SIGTERM)
        log_to_kernel(machines[failing].root, xid(79))
        for machine in machines.values():
            machine.feature_file(f"step={failing}\n")
        for name in machines:
            kube.wait_for(name, {F + "step": failing})
        kube.wait_for(failing, {HEALTH: "degraded"})
        assert leader.popen.wait(60) == 0
        leader.start()
        leader.wait_until_ready()
    assert watch.lost_labels() == set()
