"""The main job: agent and master as processes, against a real API server."""

import os
import platform
import shutil
import signal

import pytest

from nodefacts_fakes.cluster.processes import free_port
from tests.support.cluster import http_get
from tests.support.common import OURS, F, N, eventually, labels_of, under
from tests.support.kube import NODES
from tests.support.wire import facts_of

COUNT = N + "gpu.count"


def test_this_machine_gets_its_true_kernel_and_os(cluster, kube):
    kube.add_node("here")
    cluster.agent(cluster.master(), "here")
    release = platform.freedesktop_os_release()
    labels = kube.wait_for("here", {F + "system-os_release.ID": release["ID"]})
    assert labels.get(F + "system-os_release.VERSION_ID") == release.get("VERSION_ID")
    assert labels[F + "kernel-version.full"] == os.uname().release.replace("+", "_").strip("_-.")


def test_a_gpu_machine_and_a_plain_one(cluster, kube):
    master = cluster.master()
    for name in ("h100", "cpu"):
        kube.add_node(name)
        cluster.agent(master, name, f"--fake={name}")
    master.settle("h100", "cpu")
    labels = kube.wait_for(
        "h100",
        {F + "pci-10de.present": "true", COUNT: "8", N + "gpu.product": "NVIDIA-H100-80GB-HBM3"},
    )
    assert labels == labels_of("--fake", "h100")
    assert not under(N, kube.wait_for("cpu", {F + "kernel-version.major": "6"}))


def test_hand_edits_are_put_back_and_others_labels_are_left(cluster, kube):
    theirs = {"team": "ml", N + "gpu.deploy.driver": "false", N + "mig.config": "all-1g.10gb"}
    cluster.without_guard()
    kube.add_node("n", theirs)
    master, watch = cluster.master(), cluster.watch()
    master.report("n", facts_of("h100"))
    whole = kube.wait_for("n", {COUNT: "8"})
    master.settle("n")
    for edit in ({COUNT: "1"}, {F + "pci-10de.present": None}):
        kube.label("n", edit)
        eventually(lambda: kube.labels("n") == whole)
        master.settle("n")
    assert master.metric("reports_total") == 1
    assert all(
        theirs.items() <= state["metadata"]["labels"].items() for state in watch.history()["n"]
    )
    eventually(lambda: any(COUNT in event["message"] for event in kube.events("EditReverted")))


def test_a_fact_that_is_gone_takes_its_label_and_no_other(cluster, kube, box):
    machine = box("t4")
    machine.write("sys/fs/selinux/enforce", "1")
    kube.add_node("node")
    cluster.agent(cluster.master(), "node", *machine.flags)
    key = F + "kernel-selinux.enabled"
    before = kube.wait_for("node", {key: "true", COUNT: "1"})
    machine.write("sys/fs/selinux/enforce", "0")
    assert kube.wait_for("node", {key: None}) | {key: "true"} == before


def test_restarts_write_nothing(cluster, kube):
    kube.add_node("n")
    cluster.rule(
        "r",
        {
            "name": "all",
            "extendedResources": {"example.com/widgets": "2048Mi"},
            "taints": [{"key": "example.com/t", "effect": "NoSchedule"}],
        },
    )
    master = cluster.master(config={"enableTaints": True})
    agent = cluster.agent(master, "n", "--fake=h100")
    kube.wait_for("n", {COUNT: "8"})
    master.settle("n")
    before, writes = kube.node("n"), cluster.node_writes()
    assert before["spec"]["taints"]
    assert before["status"]["capacity"]["example.com/widgets"] == "2Gi"
    for victims, how in (
        ([agent], signal.SIGTERM),
        ([agent], signal.SIGKILL),
        ([master], signal.SIGTERM),
        ([master, agent], signal.SIGKILL),
    ):
        for victim in victims:
            assert victim.stop(how) == (0 if how == signal.SIGTERM else -how)
        for victim in victims:
            victim.restart()
        eventually(lambda: agent.ready)
        master.settle("n")
    assert (kube.node("n"), cluster.node_writes()) == (before, writes)


def test_a_master_that_hears_nobody_writes_nothing(cluster, kube):
    earlier = {F + "pci-10de.present": "true", COUNT: "8"}
    for number in range(50):
        kube.add_node(f"n{number}", earlier, {OURS + "feature-labels": f"pci-10de.present,{COUNT}"})
    proxy = cluster.proxy()
    master = cluster.master(config={"resyncPeriod": "1s", "watchTimeout": "1s"}, proxy=proxy)
    # Each watch lasts as long as a resync period.
    eventually(lambda: sum("/nodes?watch" in line for line in proxy.requests) > 4)
    assert cluster.node_writes() == []
    assert master.metric("nodes_unheard") == master.ask("status")["summary"]["neverReported"] == 50


def test_the_agent_may_come_before_the_master_and_its_node(cluster, kube):
    port = free_port()
    agent = cluster.agent(f"127.0.0.1:{port}", "late", "--fake=t4")
    agent.says(f"127.0.0.1:{port}: connection refused")
    assert (http_get(agent.http, "/healthz")[0], http_get(agent.http, "/readyz")[0]) == (200, 503)
    master = cluster.master(port=port)
    master.says("late, which does not exist")
    assert agent.output.count("connection refused") == 1
    assert kube.items(NODES) == []
    kube.add_node("late")
    kube.wait_for("late", {COUNT: "1"})
    assert agent.ready


def test_a_recreated_node_gets_no_facts_of_the_old_one(cluster, kube):
    kube.add_node("n")
    master = cluster.master()
    master.report("n", facts_of("h100"))
    kube.wait_for("n", {COUNT: "8"})
    kube.delete(f"{NODES}/n")
    eventually(lambda: master.metric("sections") == 0)
    kube.add_node("n")
    watch = cluster.watch()
    master.report("n", facts_of("cpu"))
    kube.wait_for("n", {F + "kernel-version.major": "6"})
    assert not any(COUNT in state["metadata"].get("labels", {}) for state in watch.history()["n"])


def test_an_unchanged_host_sends_only_keep_alives(cluster, kube, box):
    machine, master = box("cpu"), cluster.master()
    kube.add_node("node")
    cluster.agent(master, "node", *machine.flags)
    master.settle("node")
    reports, writes, seen = master.metric("reports_total"), cluster.node_writes(), []

    def ten_rounds():
        # Pods come and go all the while.
        shutil.rmtree(machine.root / f"sys/class/net/veth{len(seen) - 1}", ignore_errors=True)
        machine.write(f"sys/class/net/veth{len(seen)}/mtu", "1450")
        if (total := master.metric("received_bytes_total")) not in seen:
            seen.append(total)
        return len(seen) > 10

    eventually(ten_rounds)
    assert seen[-1] - seen[0] < 100
    assert (master.metric("reports_total"), cluster.node_writes()) == (reports, writes)


def test_like_nodes_share_their_sections_and_no_raw_fact_is_stored(cluster, kube):
    # They come first, since a patch from the view of a Node that is still being made is sent twice.
    for number in range(20):
        kube.add_node(f"n{number}")
    master, counts = cluster.master(), set()
    for number in range(20):
        master.report(f"n{number}", facts_of("h100"))
        counts.add(master.metric("sections"))
    master.settle("n19")
    assert len(counts) == 1
    assert sorted(cluster.node_writes()) == sorted(f"n{number}" for number in range(20))
    writes = {
        r["objectRef"]["resource"]
        for r in cluster.requests()
        if r["verb"] not in ("get", "list", "watch")
    }
    assert writes == {"nodes"}
    assert list(kube.annotations("n0")) == [
        OURS + n for n in ("baseline", "feature-labels", "health", "history", "state")
    ]


@pytest.mark.parametrize("style", ["text", "json"])
def test_logs_and_metrics(cluster, kube, style):
    kube.add_node("a-named-node")
    master = cluster.master(f"--log-format={style}")
    master.report("a-named-node", facts_of("cpu"))
    master.says("a-named-node: set")
    assert {line.startswith('{"time"') for line in master.output.splitlines()} == {style == "json"}
    assert "--insecure: there is no TLS" in master.output
    assert "a-named-node" not in http_get(master.http, "/metrics")[1]
