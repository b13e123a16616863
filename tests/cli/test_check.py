import json

import pytest
import yaml

from nodefacts_core.reports.check import CHECKS
from nodefacts_fakes.cluster.nodes import node_manifest
from nodefacts_fakes.hardware.catalog import description, machine_names
from tests.support.common import OURS, F, N, cli, cli_json, labels_of, refused
from tests.support.saving import SAVED_AS

GPU = N + "gpu"
REMEDIES = {one.code: one.remedy for one in CHECKS}
FAULTS = [
    ("gpu-labels-missing", "error", {GPU + ".product": None}),
    ("gpu-labels-missing", "error", {GPU + ".count": None}),
    ("gpu-labels-missing", "error", {GPU + ".memory": None}),
    ("not-a-number", "error", {GPU + ".memory": "80GB"}),
    (
        "pci-label-missing",
        "error",
        {F + "pci-10de.present": None, F + "pci-0302_10de.present": None},
    ),
    ("operator-label-missing", "warning", {F + "system-os_release.VERSION_ID": None}),
    ("mig-invalid", "error", {GPU + ".product": "H100-MIG-INVALID", GPU + ".count": "0"}),
    ("allocatable-mismatch", "error", {GPU + ".replicas": "4"}),
    ("driver-skew", "warning", {N + "cuda.driver-version.full": "535.1.1"}),
    ("gpu-degraded", "error", {F + "gpu-health": "degraded"}),
    ("gpu-unreadable", "warning", {F + "gpu-health": "unknown"}),
]


def node_of(machine, name, *flags):
    node = node_manifest(name, description(machine))
    node["metadata"]["labels"] |= labels_of("--fake", machine, *flags)
    return node


@pytest.fixture
def findings(file):
    def check(*nodes, status):
        view = cli_json("check", "--from-file", file(json.dumps({"items": nodes})), status=status)
        assert all(found["remedy"] == REMEDIES[found["code"]] for found in view["findings"])
        return [(found["code"], found["severity"], found["node"]) for found in view["findings"]]

    return check


@pytest.mark.parametrize(
    "machine", sorted(set(machine_names()) - {"no-driver", "h100-lost", "h100-worn"})
)
def test_a_healthy_machine_is_clean(machine, findings):
    assert findings(node_of(machine, "n"), status=0) == []


@pytest.mark.parametrize(("code", "severity", "edit"), FAULTS)
def test_each_seeded_fault_is_found(code, severity, edit, findings):
    good, bad = node_of("h100", "good"), node_of("h100", "bad")
    labels = bad["metadata"]["labels"] | edit
    bad["metadata"]["labels"] = {key: value for key, value in labels.items() if value is not None}
    assert findings(good, bad, status=int(severity == "error")) == [(code, severity, "bad")]


def test_faults_beyond_a_nodes_labels(findings):
    bare, held, no_plugin = (
        node_manifest("bare", description("cpu")),
        node_of("cpu", "held"),
        node_of("t4", "t4"),
    )
    held["metadata"]["annotations"] = {OURS + "held": F + "pci-10de.present"}
    no_plugin["status"] = {}
    assert findings(bare, held, no_plugin, node_of("no-driver", "new"), status=1) == [
        ("gpu-labels-missing", "error", "new"),
        ("no-discovery-labels", "error", "bare"),
        ("change-held", "warning", "held"),
        ("gpu-not-allocatable", "warning", "t4"),
    ]


def test_a_rolling_release_is_told_what_the_operator_will_miss(box, file):
    machine, node = box("t4"), node_manifest("arch", description("t4"))
    machine.write("etc/os-release", "ID=arch\nBUILD_ID=rolling\n")
    node["metadata"]["labels"] = labels_of(*machine.flags)
    output = cli("check", "--from-file", file(json.dumps(node))).stdout
    assert "arch: the GPU Operator needs system-os_release.VERSION_ID" in output


def test_any_saved_listing_will_do(file):
    listing = {"kind": "List", "items": [node_of("t4", "n")]}
    for text in (yaml.safe_dump(listing), json.dumps(listing, indent=2)):
        for save in SAVED_AS.values():
            assert "1 node: no findings" in cli("check", "--from-file=-", input=save(text)).stdout
    assert "use kubectl's -o yaml" in refused("check", "--from-file", file("NAME STATUS\nn Ready"))


def test_each_run_lists_every_page_afresh_with_no_master(cluster, kube):
    for number in range(501):
        kube.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": f"n{number}", "labels": {F + "a": "b"}},
            }
        )
    assert cluster.cli_json("check") == {"nodes": 501, "errors": 0, "warnings": 0, "findings": []}
    kube.add_node("new")
    assert [found["node"] for found in cluster.cli_json("check", status=1)["findings"]] == ["new"]
