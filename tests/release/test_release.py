"""This version beside the first release: mixed, upgraded to and rolled back from."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from nodefacts_fakes.cluster.processes import free_port
from tests.support.common import OURS, F, N, cli, cli_json, eventually, match
from tests.support.release import FIRST_RELEASE, install_release, run_old
from tests.support.wire import facts_of, without_its_gpus

PCI = F + "pci-10de.present"
MACHINES = ("a100", "a100-mig", "cpu", "gb200", "h100", "mixed", "no-driver", "t4")
NEW_LABELS = F + "accelerator."
# The release's master does not make them, so a rollback to it takes them away.
ACCELERATOR_LABELS = {NEW_LABELS + name for name in ("vendor", "model", "count")}
NEW_FEATURES = ("accelerator.device", "gpu.state", "health.fault", "health.pci")
RULE = {
    "name": "gpu",
    "matchFeatures": match("gpu.device", name="Exists"),
    "labels": {"example.com/gpu": "true"},
    "annotations": {"example.com/note": "gpu"},
    "extendedResources": {"example.com/widgets": "4"},
    "taints": [{"key": "example.com/gpu", "effect": "NoSchedule"}],
}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"), FIRST_RELEASE)


def released_part(view):
    return view | {
        "labels": {k: v for k, v in view["labels"].items() if not k.startswith(NEW_LABELS)}
    }


def without_additions(node):
    """The labels, the records of other kinds than labels, and the rest, as the release has them."""
    metadata = node["metadata"]
    labels = released_part(metadata)["labels"]
    records = {
        name: ",".join(key for key in text.split(",") if "accelerator." not in key)
        for name, text in metadata["annotations"].items()
        if name not in (OURS + "baseline", OURS + "health", OURS + "history", OURS + "state")
    }
    return labels, records, node["spec"], node["status"]


def as_the_release_describes_it(machine):
    """Its `--gpus` files have none of the keys that came later."""
    with machine.nvml() as nvml:
        for device in nvml["devices"]:
            for key in ("serial", "vbios"):
                device.pop(key, None)
    return machine


def test_the_release_is_what_runs(old):
    script = "import nodefacts_core; print(nodefacts_core.__file__)"
    found = subprocess.check_output(
        [sys.executable, "-P", "-c", script], env=os.environ | old, text=True
    )
    assert found.startswith(old["PYTHONPATH"])


def test_every_mix_of_master_and_agent_through_an_upgrade_and_a_rollback(old, cluster, kube, box):
    machine = as_the_release_describes_it(box("h100"))
    port, config = free_port(), {"enableTaints": True}
    config["brake"] = {"settle": "1s"}
    machine.feature_file("rack=r7\n")
    kube.add_node("node")
    cluster.rule("r", RULE)
    watch, first = cluster.watch(), None
    for step, (of_master, of_agent) in enumerate(
        [(old, old), ({}, old), ({}, {}), (old, {}), (old, old)]
    ):
        master = cluster.master(config=config, port=port, tls=True, env=of_master)
        agent = cluster.agent(master, "node", *machine.flags, tls=True, env=of_agent)
        kube.wait_for("node", {N + "gpu.count": "8", "example.com/gpu": "true", F + "rack": "r7"})
        master.settle("node")
        first = first or kube.node("node")
        # A change of version touches only what the release lacks, and changed facts still arrive.
        added = {NEW_LABELS + "count": "8" if step == 2 else None}
        kube.wait_for("node", added)
        assert without_additions(kube.node("node")) == without_additions(first)
        if step in (0, 4):
            assert kube.node("node") == first
        assert (OURS + "baseline" in kube.annotations("node")) == (step > 0)
        passing = machine.feature_file(f"passing={step}\n", "passing")
        kube.wait_for("node", {F + "passing": str(step)})
        passing.unlink()
        kube.wait_for("node", {F + "passing": None})
        first = kube.node("node")
        for view in (
            master.ask("status"),
            json.loads(run_old(old, "status", "--master", master.query, "-ojson")),
        ):
            assert view["summary"]["gpus"] == 8
        assert "1 node, 8 GPUs" in cli("status", "--master", master.query).stdout
        for process in (agent, master):
            process.kill()
    assert watch.lost_labels() == {F + "passing", *ACCELERATOR_LABELS}
    assert len({json.dumps(state["spec"]) for state in watch.history()["node"][-10:]}) == 1


def test_a_hold_and_the_new_records_survive_a_rollback_and_a_second_upgrade(old, cluster, kube):
    config = {"brake": {"protectedLabels": ["pci-10de.present"]}}
    master, names = cluster.fleet(6, config=config)
    cluster.daemon_set("kernel", nodeSelector={F + "kernel-version.major": "5"})
    for name in names[:3]:
        master.report(name, without_its_gpus("t4"))
        eventually(lambda name=name: PCI not in kube.labels(name) or name in kube.held())
    for record in ("protected", "selected", "lost", "held", "baseline", "health"):
        assert kube.having(OURS + record, "annotations")
    watch = cluster.watch()
    for step, env in enumerate((old, {})):
        master.kill()
        master = cluster.master(config=config, env=env)
        for index, name in enumerate(names):
            read = without_its_gpus if index < 3 else facts_of
            master.report(name, read("t4", local={"step": str(step)}))
        for name in names:
            kube.wait_for(name, {F + "step": str(step)})
        assert (kube.held(), kube.having(PCI)) == (["n02"], names[2:])
    # The release has no baseline, so it says nothing of a node whose only GPU is gone.
    assert watch.lost_labels() == {F + "gpu-health", F + "gpu-remedy", *ACCELERATOR_LABELS}
    master.kill()
    run_old(old, "prune", cluster.kubeconfig)
    assert not any(kube.labels(name) or kube.annotations(name) for name in names)


def test_the_release_runs_on_nodes_with_conditions_and_a_hold_of_one(old, cluster, kube):
    config = {"health": {"conditions": True, "silence": "1h"}}
    master, names = cluster.fleet(4, "h100-rdma", config=config)
    for name in names:
        master.report(name, facts_of("h100-lost"))
    eventually(kube.held)
    master.settle(*names)
    before = {name: kube.node(name) for name in names}
    master.kill()
    master = cluster.master(env=old)
    for name in names:
        master.report(name, facts_of("h100-lost", local={"under": "release"}))
        kube.wait_for(name, {F + "under": "release", F + "gpu-health": "degraded", PCI: "true"})
        assert kube.node(name)["status"] == before[name]["status"]
        for record in (OURS + "baseline", OURS + "conditions"):
            assert kube.annotations(name)[record] == before[name]["metadata"]["annotations"][record]


@pytest.mark.parametrize("machine", MACHINES)
def test_the_releases_snapshots_open_whole(old, machine, tmp_path):
    run_old(old, "snapshot", tmp_path / "host.tar.gz", f"--fake={machine}")
    flags = ("--root", tmp_path / "host.tar.gz")
    assert released_part(cli_json("labels", *flags)) == json.loads(
        run_old(old, "labels", *flags, "-ojson")
    )
    facts = {
        kind: {name: body for name, body in named.items() if name not in NEW_FEATURES}
        for kind, named in cli_json("facts", *flags).items()
    }
    assert facts == json.loads(run_old(old, "facts", *flags, "-ojson"))


def test_a_snapshot_of_a_host_with_nothing_under_etc_opens_whole(old, box, tmp_path):
    machine = as_the_release_describes_it(box("t4"))
    machine.write("usr/lib/os-release", (machine.root / "etc/os-release").read_text())
    shutil.rmtree(machine.root / "etc")
    run_old(old, "snapshot", tmp_path / "host", *machine.flags)
    flags = ("labels", "--root", tmp_path / "host")
    assert released_part(cli_json(*flags)) == json.loads(run_old(old, *flags, "-ojson"))
