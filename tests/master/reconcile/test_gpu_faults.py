"""NVML that hangs, crashes, comes late and changes, under a running agent."""

import psutil
import pytest

from tests.support.common import F, N, eventually, under
from tests.support.machines import write
from tests.support.wire import facts_of, without_nvml

COUNT, HEALTH, PCI = N + "gpu.count", F + "gpu-health", F + "pci-10de.present"
GFD = N + "gpu.deploy.gpu-feature-discovery"


@pytest.fixture
def running(cluster, kube, box):
    def start(*flags, **config):
        machine = box("h100")
        kube.add_node("node")
        master = cluster.master(*flags, config=config)
        agent = cluster.agent(master, "node", *machine.flags)
        kube.wait_for("node", {COUNT: "8", HEALTH: "ok"})
        return machine, master, agent

    return start


def test_a_lost_gpu_costs_one_gpu(running, kube):
    machine, master, _ = running()
    whole = kube.labels("node")
    with machine.nvml() as nvml:
        nvml["devices"][3]["errors"] = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
    degraded = {COUNT: "7", HEALTH: "degraded", F + "gpu-remedy": "reboot"}
    eventually(lambda: kube.labels("node") == whole | degraded)
    assert "GPU 3 is lost" in eventually(lambda: kube.events("GPUDegraded"))[0]["message"]
    assert "GPU 3 is lost" in master.explain("node", "gpu-health")["origin"]
    with machine.nvml() as nvml:
        del nvml["devices"][3]["errors"]
    eventually(lambda: kube.labels("node") == whole)


def test_labels_hold_while_nvml_hangs_or_crashes_and_recover(running, cluster, kube):
    machine, master, agent = running(gpu={"probeTimeout": "4s"})
    watch = cluster.watch()
    for fault, said, version in (
        ("HANG", "no answer in 4s", "580.1.2"),
        ("CRASH", "crashed the probe", "590.3"),
    ):
        with machine.nvml() as nvml:
            nvml["errors"] = {"nvmlDeviceGetCount": fault}
        machine.feature_file(f"during={fault}\n")
        kube.wait_for("node", {HEALTH: "unknown", F + "during": fault, COUNT: "8"})
        eventually(
            lambda said=said: said in master.status()["node"]["unknown"].get("gpu.device", "")
        )
        assert len(psutil.Process(agent.popen.pid).children()) <= 1
        with machine.nvml() as nvml:
            nvml |= {"errors": {}, "driver_version": version}
        kube.wait_for("node", {HEALTH: "ok", N + "cuda.driver-version.full": version})
    assert watch.lost_labels() == set()


def test_the_grace_period_outlasts_the_master_and_then_takes_only_nvmls_labels(cluster, kube):
    kube.add_node("n")
    master, silent = cluster.master(), without_nvml(facts_of("h100"))
    master.report("n", facts_of("h100"))
    whole = kube.wait_for("n", {COUNT: "8"})
    master.report("n", silent)
    kube.wait_for("n", {HEALTH: "unknown", COUNT: "8"})
    waiting = kube.node("n")
    master.restart().report("n", silent)
    master.settle("n")
    assert kube.node("n") == waiting
    master.configure({"gpu": {"gracePeriod": "1s"}})
    left = kube.wait_for("n", {COUNT: None})
    assert under(F, left) == under(F, whole) | {HEALTH: "unknown"}
    master.report("n", facts_of("h100"))
    eventually(lambda: kube.labels("n") == whole)


def test_a_driver_that_comes_late_and_cards_that_go(cluster, kube, box):
    machine = box("t4")
    described = (machine.root / "gpus.yaml").read_text()
    machine.write("gpus.yaml", "nvml: null\n")
    kube.add_node("node", {"kept": "true"})
    master = cluster.master()
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for(
        "node", {PCI: "true", F + "system-os_release.ID": "ubuntu", HEALTH: "unknown", COUNT: None}
    )
    assert "is the NVIDIA driver installed?" in master.explain("node", "gpu.product")["note"]
    machine.write("gpus.yaml", described)
    kube.wait_for("node", {COUNT: "1", HEALTH: "ok"})
    machine.remove_gpus()
    assert not under(N, kube.wait_for("node", {COUNT: None, PCI: None, HEALTH: "degraded"}))
    cluster.cli("accept", "node")
    kube.wait_for("node", {HEALTH: None, F + "gpu-remedy": None})


def test_probing_pauses_for_the_operator_and_resumes_at_once(running, cluster, kube):
    machine, master, agent = running(core={"sleepInterval": "1h"}, gpu={"gracePeriod": "1s"})
    watch = cluster.watch()
    kube.label("node", {GFD: "paused-for-driver-upgrade"})
    agent.says("NVML probing pauses")
    with machine.nvml() as nvml:
        nvml["driver_version"] = "580.95.05"
    agent.restart()
    machine.feature_file("while=paused\n")
    kube.wait_for(
        "node", {F + "while": "paused", N + "cuda.driver-version.major": "570", HEALTH: "ok"}
    )
    assert "paused" in master.status()["node"]["unknown"]["gpu.device"]
    kube.label("node", {GFD: "true"})
    kube.wait_for("node", {N + "cuda.driver-version.major": "580"})
    assert watch.lost_labels() == set()


def test_operator_labels_are_set_where_absent_and_never_reverted(cluster, kube):
    kube.add_node("n", {N + "gpu.deploy.driver": "false"})
    master = cluster.master(config={"gpu": {"operatorLabels": True}})
    master.report("n", facts_of("h100"))
    kube.wait_for(
        "n",
        {
            N + "gpu.present": "true",
            N + "gpu.deploy.mig-manager": "true",
            N + "gpu.deploy.driver": "false",
        },
    )
    kube.label("n", {N + "gpu.deploy.dcgm": "false", N + "gpu.workload.config": "vm-passthrough"})
    kube.wait_for(
        "n",
        {
            N + "gpu.deploy.vfio-manager": "true",
            N + "gpu.deploy.device-plugin": None,
            N + "gpu.deploy.dcgm": "false",
        },
    )


def test_a_node_chooses_its_config_from_a_mounted_config_map(cluster, kube, tmp_path):
    def mount(version, shared):
        """As the kubelet does it: a new folder, and one link swapped."""
        write(folder, {f"..{version}/default": "version: v1\n", f"..{version}/shared": shared})
        (folder / "..next").symlink_to(f"..{version}")
        (folder / "..next").replace(folder / "..data")

    folder, text = (
        tmp_path / "gpu",
        "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: %s}]}}",
    )
    mount(1, text % 4)
    for name in ("default", "shared"):
        (folder / name).symlink_to(f"..data/{name}")
    kube.add_node("n")
    master = cluster.master(f"--gpu-config={folder}")
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {N + "gpu.replicas": "1"})
    kube.label("n", {N + "device-plugin.config": "shared"})
    kube.wait_for("n", {N + "gpu.replicas": "4", N + "gpu.product": "Tesla-T4-SHARED"})
    mount(2, text % "many")
    master.says("The last good configuration stays in force")
    assert "'many'" in master.ask("status")["master"]["configErrors"][0]
    assert kube.labels("n")[N + "gpu.replicas"] == "4"
    mount(3, text % 8)
    kube.wait_for("n", {N + "gpu.replicas": "8"})
    assert master.metric("config_error") == 0


def test_features_d_wakes_the_agent_and_refusals_show_in_status(running, kube):
    machine, master, _ = running(core={"sleepInterval": "1h"})
    for number in range(30):
        path = machine.feature_file(f"burst={number}\nkubernetes.io/role=gpu\n")
    kube.wait_for("node", {F + "burst": "29", "kubernetes.io/role": None})
    (problem,) = master.status()["node"]["problems"]
    assert "'kubernetes.io/role' is refused: its namespace is reserved" in problem["message"]
    path.unlink()
    kube.wait_for("node", {F + "burst": None})
