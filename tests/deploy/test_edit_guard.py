"""The admission policy that refuses hand edits. Every other test runs with it in force too."""

import json
import shutil
import subprocess

import pytest
import yaml

from nodefacts_core.facts.model import Facts
from nodefacts_fakes.cluster.binaries import binary
from tests.support.common import OURS, F, N, eventually
from tests.support.kube import CHART, NODES
from tests.support.wire import facts_of

PCI = F + "pci-10de.present"
KUBELET = ("--as=system:node:n00", "--as-group=system:nodes")


def refusal(kube, *arguments, **options):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        kube.kubectl(*arguments, **options)
    assert "nodefacts owns" in caught.value.stderr
    return caught.value.stderr


def status_patch(**metadata):
    body = {"metadata": metadata, "status": {"nodeInfo": {"bootID": "1"}}}
    return ("patch", "node", "n00", "--subresource=status", "--type=merge", "-p", json.dumps(body))


def test_a_protected_label_cannot_be_removed_or_changed_in_any_way(cluster, kube):
    master, _ = cluster.fleet(1)
    before = kube.node("n00")
    said = refusal(kube, "label", "node", "n00", f"{PCI}-")
    assert f"nodefacts explain n00 {PCI}" in said
    assert "kubectl delete validatingadmissionpolicybinding nodefacts-edit-guard" in said
    refusal(kube, "label", "node", "n00", f"{N}gpu.count=2", "--overwrite")
    refusal(kube, "label", "node", "n00", f"{PCI}-", "--field-manager=nodefacts")
    refusal(kube, "label", "node", "n00", f"{PCI}-", *KUBELET)
    refusal(kube, *status_patch(labels={PCI: None}))
    bare = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n00"}}
    refusal(kube, "replace", "-f-", input=json.dumps(bare))
    # A master that has no facts could not put the label back.
    master.restart().report("n00", Facts())
    refusal(kube, "label", "node", "n00", f"{PCI}=false", "--overwrite")
    assert kube.node("n00") == before


def test_all_else_is_let_through(cluster, kube):
    cluster.fleet(1)[0].kill()
    kube.kubectl(
        "label", "node", "n00", "team=ml", f"{N}gpu.deploy.driver=false", f"{N}gpu.family-"
    )
    kube.kubectl("annotate", "node", "n00", "example.com/note=1")
    kube.kubectl("cordon", "n00")
    kube.kubectl(*status_patch())
    # kubectl would first get the status, which a kubelet may not.
    as_kubelet = {"Impersonate-User": "system:node:n00", "Impersonate-Group": "system:nodes"}
    body = {"metadata": {"labels": {PCI: "false"}}}
    assert kube.request("PATCH", f"{NODES}/n00/status", body, headers=as_kubelet).status == 200
    kube.kubectl("delete", "node", "n00")
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "n00", "labels": {PCI: "true"}},
    }
    kube.kubectl("create", "-f-", *KUBELET, input=json.dumps(node))
    # Nothing says that the label is ours now.
    assert PCI not in kube.label("n00", {PCI: None})["metadata"].get("labels", {})


def test_it_follows_the_configuration_and_the_daemon_sets(cluster, kube):
    master, _ = cluster.fleet(1, config={"brake": {"protectedLabels": ["cpu-model.*"]}})
    cluster.daemon_set("turing", nodeSelector={N + "gpu.family": "turing"})
    eventually(lambda: OURS + "selected" in kube.annotations("n00"))
    for key in (F + "cpu-model.id", N + "gpu.family"):
        refusal(kube, "label", "node", "n00", f"{key}-")
    kube.label("n00", {PCI: None})
    kube.wait_for("n00", {PCI: "true"})
    master.configure({})
    eventually(lambda: OURS + "protected" not in kube.annotations("n00"))
    refusal(kube, "label", "node", "n00", f"{PCI}-")
    master.kill()
    cluster.cli("prune")
    assert kube.get(f"{NODES}/n00")["metadata"].keys().isdisjoint({"labels", "annotations"})


def test_the_way_out_for_an_emergency(cluster, kube):
    master, _ = cluster.fleet(1)
    master.kill()
    cluster.without_guard()
    kube.kubectl("label", "node", "n00", f"{PCI}-")
    master.restart().report("n00", facts_of("t4"))
    kube.wait_for("n00", {PCI: "true"})


def test_it_is_on_after_an_upgrade_that_reuses_older_values(tmp_path):
    shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    del values["editGuard"]
    (tmp_path / "chart/values.yaml").write_text(yaml.safe_dump(values))
    command = [binary("helm"), "template", tmp_path / "chart", "--kube-version=1.34.0"]
    assert "policyName: nodefacts-edit-guard" in subprocess.check_output(command, text=True)
