"""No decision compares two machines' clocks."""

import base64
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from nodefacts_fakes.cluster.processes import nodefacts
from nodefacts_runtime.serving import certificates
from tests.support.clocks import clock_ahead
from tests.support.cluster import QUICK_ELECTION
from tests.support.common import F, N, eventually
from tests.support.kube import NAMESPACE
from tests.support.wire import facts_of, without_nvml

COUNT, PCI = N + "gpu.count", F + "pci-10de.present"
SECRET = f"/api/v1/namespaces/{NAMESPACE}/secrets/nodefacts-tls"
DAY = 86400


@pytest.mark.parametrize("with_ca", [True, False], ids=["ca-too", "serving-only"])
def test_a_certificate_from_the_future_is_replaced(cluster, kube, with_ca):
    names, lifetime, now = ["localhost", "127.0.0.1"], timedelta(days=90), datetime.now(UTC)
    start = {} if with_ca else certificates.advance({}, names, lifetime, now)
    made = certificates.advance(start, names, lifetime, now + timedelta(days=70))
    kube.patch(SECRET, {"data": {k: base64.b64encode(v).decode() for k, v in made.items()}})
    kube.add_node("n")
    cluster.agent(cluster.master(tls=True), "n", "--fake=t4", tls=True)
    kube.wait_for("n", {COUNT: "1"})


def test_a_master_with_a_wrong_clock_makes_a_certificate_that_works(cluster, kube):
    kube.add_node("n")
    master = cluster.master(tls=True, env=clock_ahead(cluster.folder, 70 * DAY))
    cluster.agent(master, "n", "--fake=t4", tls=True)
    kube.wait_for("n", {COUNT: "1"})


@pytest.mark.parametrize(("caller", "leader"), [(16, 0), (0, -3600), (0, 3600)])
def test_commands_find_the_leader_whatever_the_clocks_say(cluster, caller, leader):
    def run(*arguments):
        env = os.environ | clock_ahead(cluster.folder, caller)
        command = nodefacts(*arguments, cluster.kubeconfig)
        return subprocess.run(command, env=env, capture_output=True, text=True)

    env = clock_ahead(cluster.folder, leader)
    master = cluster.master("--leader-elect", config=QUICK_ELECTION, env=env)
    master.says("is the leader now")
    assert "0 nodes" in run("status").stdout
    assert "would write everything again" in run("prune").stderr
    master.kill()
    eventually(lambda: run("prune").returncode == 0)


def test_the_grace_period_and_the_window_outlast_a_master_whose_clock_is_ahead(cluster, kube):
    master, names = cluster.fleet(10)
    for name in names[:2]:
        master.report(name, facts_of("cpu"))
        kube.wait_for(name, {PCI: None})
    master.report("n09", without_nvml(facts_of("t4")))
    silent = kube.wait_for("n09", {F + "gpu-health": "unknown"})
    master.kill()
    master = cluster.master(env=clock_ahead(cluster.folder, 70 * DAY))
    master.report("n09", without_nvml(facts_of("t4")))
    for index, name in enumerate(names[:9]):
        master.report(name, facts_of("cpu" if index < 3 else "t4"))
    eventually(lambda: kube.held() == ["n02"])
    assert kube.labels("n09") == silent


def test_a_step_of_the_masters_clock_makes_no_connected_agent_silent(cluster, kube):
    step = cluster.folder / "step"
    kube.add_node("n")
    config = {"core": {"sleepInterval": "60s"}, "health": {"conditions": True, "silence": "1s"}}
    master = cluster.master(config=config, env=clock_ahead(cluster.folder, 200, once=step))
    cluster.agent(master, "n", "--fake=t4")
    kube.add_node("gone")
    master.report("gone", facts_of("t4"))

    def status(name):
        listed = kube.node(name)["status"]["conditions"]
        return next((one["status"] for one in listed if one["type"] == "GPUHealthy"), None)

    eventually(lambda: status("n") == "True")
    step.touch()
    # A node that falls silent after the step shows that the master has had time to judge.
    master.report("gone", facts_of("t4", local={"last": "word"}))
    kube.wait_for("gone", {F + "last": "word"})
    eventually(lambda: status("gone") == "Unknown")
    assert status("n") == "True"
    assert master.status()["n"]["secondsSinceHeard"] < 200
