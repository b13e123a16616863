"""One reading is not believed: a removal waits, and ends with a second reading."""

import re
import shutil
from dataclasses import replace

from nodefacts_core.facts.model import ok
from tests.support.common import F, N, cli, eventually, labels_of, under
from tests.support.kube import NFD_API
from tests.support.wire import facts_of

PCI, COUNT, HEALTH = F + "pci-10de.present", N + "gpu.count", F + "gpu-health"
DEGRADED = {HEALTH: "degraded", F + "gpu-remedy": "reboot"}
PATIENT = {"brake": {"settle": "1h", "confirm": "2h"}, "enableTaints": True}
OUTPUTS = {
    "name": "all",
    "labels": {"example.com/l": "1", "system-os_release.ID": "debian"},
    "extendedResources": {"example.com/r": "1"},
    "taints": [{"key": "example.com/t", "effect": "NoSchedule"}],
}


def running(cluster, machine, config):
    cluster.kube.add_node("node")
    master = cluster.master(config=config)
    agent = cluster.agent(master, "node", *machine.flags)
    cluster.kube.wait_for("node", {HEALTH: "ok"})
    master.settle("node")
    return master, agent


def test_a_card_that_leaves_for_a_moment_changes_only_the_health(cluster, kube, box):
    machine = box("t4")
    master, _ = running(cluster, machine, PATIENT | {"gpu": {"operatorLabels": True}})
    before, watch = kube.labels("node"), cluster.watch()
    put_back = machine.remove_gpus()
    waiting = eventually(lambda: len(found := master.waiting("node")) == 31 and found)
    assert kube.wait_for("node", DEGRADED) == before | DEGRADED
    assert (waiting[PCI]["step"], waiting[PCI]["cause"]) == ("confirm", "facts")
    assert 3600 < waiting[PCI]["secondsLeft"] <= 7200
    assert waiting[N + "gpu.family"]["step"] == "settle"
    note = master.explain("node", "pci-10de.present")["note"]
    assert re.search(
        r"should go, but the change waits 1\d\dm.* more \(brake.confirm\): the facts that gave",
        note,
    )
    assert "31 waiting" in cli("status", "--problems", "--master", master.query).stdout
    assert master.metric("losses_waiting") == 31
    put_back()
    eventually(lambda: not master.waiting("node"))
    master.settle("node")
    assert kube.wait_for("node", {HEALTH: "ok"}) == before
    assert watch.lost_labels() == {F + "gpu-remedy"}


def test_a_card_that_stays_away_costs_its_labels_each_after_its_own_wait(cluster, kube, box):
    machine = box("t4")
    master, _ = running(cluster, machine, {"brake": {"settle": "1s", "confirm": "1h"}})
    machine.remove_gpus()
    left = kube.wait_for("node", {N + "gpu.family": None, HEALTH: "degraded"})
    assert list(under(N, left)) == [COUNT, N + "gpu.memory", N + "gpu.product"]
    assert (left[PCI], left[F + "gpu-pci"]) == ("true", "true")
    master.configure({"brake": {"confirm": "2s"}})
    assert not under(N, kube.wait_for("node", {PCI: None, F + "gpu-pci": None, COUNT: None}))


def test_a_wait_does_not_end_on_the_word_of_an_agent_that_has_died(cluster, kube, box):
    machine = box("t4")
    master, agent = running(cluster, machine, PATIENT)
    watch = cluster.watch()
    put_back = machine.remove_gpus()
    eventually(lambda: COUNT in master.waiting("node"))
    agent.kill()
    master.configure({"brake": {"settle": "5s", "confirm": "5s"}})
    eventually(lambda: master.waiting("node")[PCI]["secondsLeft"] == 0)
    assert "for the node's agent to report again" in master.explain("node", PCI)["note"]
    put_back()
    agent.restart()
    kube.wait_for("node", {F + "gpu-health": "ok"})
    eventually(lambda: not master.waiting("node"))
    # The node may have been degraded while its card was out, and a remedy goes with its fault.
    assert watch.lost_labels() <= {F + "gpu-remedy"}


def test_a_file_that_is_truncated_or_missing_for_a_moment_causes_no_write(cluster, kube, box):
    machine, text = box("t4"), "rack=r7\nsystem-os_release.ID=rhel\n"
    path = machine.feature_file(text)
    master, agent = running(cluster, machine, PATIENT)
    before, writes = kube.node("node"), cluster.node_writes()

    def boot_without_it():
        agent.kill()
        shutil.rmtree(path.parent)
        agent.restart()

    for accident in (lambda: path.write_text(""), boot_without_it):
        accident()
        eventually(
            lambda: master.waiting("node").keys() == {F + "rack", F + "system-os_release.ID"}
        )
        machine.feature_file(text)
        eventually(lambda: not master.waiting("node"))
    master.settle("node")
    assert (kube.node("node"), cluster.node_writes()) == (before, writes)


def test_a_rule_that_is_deleted_and_made_again_causes_no_write(cluster, kube):
    cluster.rule("r", OUTPUTS)
    master, names = cluster.fleet(3, config=PATIENT)
    writes = cluster.node_writes()
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: all(len(master.waiting(name)) == 4 for name in names))
    assert {one["cause"] for one in master.waiting("n00").values()} == {"policy"}
    cluster.rule("r", OUTPUTS)
    eventually(lambda: master.metric("losses_waiting") == 0)
    master.settle(*names)
    assert cluster.node_writes() == writes


def test_a_rule_that_comes_back_behind_a_dead_watch_costs_nothing(cluster, kube):
    cluster.rule("r", OUTPUTS)
    proxy = cluster.proxy()
    master, _ = cluster.fleet(1, config=PATIENT, proxy=proxy)
    writes = cluster.node_writes()
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: master.waiting("n00"))
    stalled = proxy.hold(r"nodefeaturerules\?watch")
    proxy.cut()
    eventually(lambda: stalled.hits)
    cluster.rule("r", OUTPUTS)
    proxy.requests.clear()
    master.configure(PATIENT | {"brake": {"settle": "5s"}})
    eventually(lambda: sum("nodefeaturerules?limit" in line for line in proxy.requests) > 2)
    proxy.release(stalled)
    eventually(lambda: not master.waiting("n00"))
    assert cluster.node_writes() == writes


def test_a_rule_that_stays_deleted_loses_its_outputs_and_additions_never_wait(cluster, kube):
    master, _ = cluster.fleet(1, config=PATIENT)
    cluster.rule("r", OUTPUTS | {"labels": {"example.com/l": "1"}})
    kube.wait_for("n00", {"example.com/l": "1"})
    master.configure(PATIENT | {"brake": {"settle": "1s", "confirm": "1h"}})
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: (kube.labels("n00"), kube.taints("n00")) == (labels_of("--fake=t4"), {}))


def test_nvml_that_lists_no_device_gets_the_grace_period(cluster, kube, box):
    machine = box("t4")
    master, _ = running(cluster, machine, {})
    whole = kube.labels("node")
    with machine.nvml() as nvml:
        nvml["devices"] = []
    assert kube.wait_for("node", {HEALTH: "degraded"}) == whole | DEGRADED
    assert "NVML lists no GPU" in str(master.status()["node"]["problems"])
    # The period must not start again while the labels wait at the gate.
    master.configure({"gpu": {"gracePeriod": "1s"}, "brake": {"settle": "2s", "confirm": "4s"}})
    assert kube.wait_for("node", {COUNT: None})[PCI] == "true"


def test_one_card_of_several_that_leaves_pci_first_changes_no_mode(cluster, kube):
    master, _ = cluster.fleet(1, "h100")
    facts = facts_of("h100", local={"seen": "true"})
    fewer = replace(facts["gpu.pci"].feature, instances=facts.instances("gpu.pci")[1:])
    master.report("n00", facts_of("h100", local={"seen": "true"}, gpu_pci=ok(fewer)))
    assert kube.wait_for("n00", {F + "seen": "true"})[N + "gpu.mode"] == "compute"


def test_the_second_reading_of_a_gpus_label_is_a_new_probe(cluster, kube, box):
    machine, rarely = box("t4"), {"core": {"sleepInterval": "1h"}}
    with machine.nvml() as nvml:
        (gpu,) = nvml["devices"]
        whole = dict(gpu)
        gpu["errors"] = {"nvmlDeviceGetMemoryInfo": "NOT_SUPPORTED"}
    kube.add_node("node")
    master = cluster.master(config=rarely | {"brake": {"confirm": "1h"}})
    master.report("node", facts_of("t4"))
    memory = kube.wait_for("node", {HEALTH: "ok"})[N + "gpu.memory"]
    watch = cluster.watch()
    cluster.agent(master, "node", *machine.flags)
    eventually(lambda: N + "gpu.memory" in master.waiting("node"))
    # Nothing tells the agent of this, so only a probe that the master asks for can see it.
    with machine.nvml() as nvml:
        nvml["devices"] = [whole]
    master.configure(rarely | {"brake": {"confirm": "5s"}})
    eventually(lambda: not master.waiting("node"))
    assert (watch.lost_labels(), kube.labels("node")[N + "gpu.memory"]) == (set(), memory)
