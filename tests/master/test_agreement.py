"""Every command and group takes a node's GPUs and faults from the same values."""

import json
import re

import pytest

from nodefacts_fakes.hardware.catalog import machine_names
from tests.support.common import (
    F,
    N,
    cli,
    cli_json,
    eventually,
    labels_of,
    match,
    refused,
    rule_manifest,
)
from tests.support.kube import NAMESPACE, NFD_API
from tests.support.wire import facts_of, instances, read_once

GPUS = {
    **dict.fromkeys(("h100", "h100-lost", "h100-rdma", "h100-worn", "mi300x", "gaudi"), 8),
    "a100": 4,
    "a100-mig": 2,
    "cpu": 0,
    "gb200": 4,
    "gb200-rdma": 4,
    "l4": 1,
    "mixed": 3,
    "no-driver": 2,
    "t4": 1,
}
TERMS = {
    "failing": match("health.fault", level=["fail"]),
    "warning": match("health.fault", level=["warn"]),
    "direct": match("accelerator.affinity", gpudirect=["true"]),
    "nvidia": match("pci.device", vendor=["10de"]),
}


def group(name, terms):
    header = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureGroup"}
    spec = {"featureGroupRules": [{"name": name, "matchFeatures": terms}]}
    return header | {"metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec}


def members(kube, name):
    found = kube.get(f"{NFD_API}/namespaces/{NAMESPACE}/nodefeaturegroups/{name}")
    return [node["name"] for node in found.get("status", {}).get("nodes", ())]


def add_rules_and_groups(cluster):
    for name, terms in TERMS.items():
        cluster.rule(name, {"name": name, "labels": {name: "true"}, "matchFeatures": terms})
        cluster.kube.create(group(name, terms))


def test_gpus_that_no_check_covers_are_neither_healthy_nor_absent(cluster, kube):
    master = cluster.master()
    for name in ("cpu", "gaudi"):
        kube.add_node(name)
        cluster.agent(master, name, f"--fake={name}")
    master.settle("cpu", "gaudi")
    summary = "2 nodes: 1 with GPUs that no check covers, 1 with no GPU or RDMA adapter.\n"
    assert cli("health", "--master", master.query).stdout == summary
    assert "gaudi: 8 GPUs, which no check covers" in cli("health", "--fake=gaudi").stdout


def test_a_node_that_has_not_reported_is_not_said_to_have_no_gpu(cluster):
    master, (name,) = cluster.fleet(1, "h100")
    master.restart()
    assert master.status()[name]["gpus"] == 8
    (node,) = master.ask("health")["nodes"]
    assert "gpus" not in node


def test_on_every_fake_machine(cluster, kube):
    assert sorted(GPUS) == sorted(machine_names())
    add_rules_and_groups(cluster)
    master = cluster.master(config={"health": {"conditions": True}})
    for name in GPUS:
        kube.add_node(name)
        master.report(name, read_once(name))
    master.settle(*GPUS)
    # A link that is down waits for a poll, which must not end between two of the questions.
    eventually(lambda: "NVLinks" in str(master.status()["h100-worn"]["problems"]))

    status, gpus = master.status(), master.ask("inventory", "gpus")
    rows = {row["node"]: row for row in master.ask("inventory")}
    health = {node["name"]: node for node in master.ask("health", status=1)["nodes"]}
    found = cluster.cli_json("check", status=1)["findings"]
    degraded = {one["node"]: one["message"] for one in found if one["code"] == "gpu-degraded"}
    assert sorted(degraded) == ["h100-lost", "h100-worn"]
    for name, count in GPUS.items():
        cards, faults = [row for row in gpus if row["node"] == name], health[name]["faults"]
        counts = (status[name]["gpus"], int(rows[name]["gpus"]), len(cards), health[name]["gpus"])
        assert counts == (count,) * 4, name
        assert status[name]["driver"] == rows[name]["driver"]
        assert rows[name]["gpu_health"] == health[name]["gpu"]
        assert (health[name]["gpu"] == "degraded") == (name in degraded)
        assert all(fault["detail"] in str(status[name]["problems"]) for fault in faults)
        faulty = {card["pci_address"] for card in cards if card["health"] in ("fail", "warn")}
        assert faulty == {fault["device"] for fault in faults if fault["component"] == "gpu"}
        failures = [fault["detail"] for fault in faults if fault["level"] == "fail"]
        assert not failures or any(detail in degraded[name] for detail in failures)
    assert status["h100-lost"]["model"] == "NVIDIA-H100-80GB-HBM3"

    for name in TERMS:
        assert kube.having(F + name)
        eventually(lambda name=name: members(kube, name) == kube.having(F + name))


def test_a_group_keeps_a_node_whose_pci_list_is_empty_for_a_moment(cluster, kube):
    add_rules_and_groups(cluster)
    master, names = cluster.fleet(2)
    eventually(lambda: members(kube, "nvidia") == names)
    master.report("n00", facts_of("t4", pci_device=instances(), gpu_pci=instances()))
    master.settle("n00")
    master.report("n01", facts_of("cpu"))
    eventually(lambda: "n01" not in members(kube, "nvidia"))
    assert members(kube, "nvidia") == ["n00"]


def test_gpu_labels_by_hand_are_a_problem_and_stay(cluster, kube):
    by_hand = {N + "gpu.product": "Fake", N + "gpu.count": "8"}
    master, (name,) = cluster.fleet(1, "cpu", labels=by_hand)
    line = master.status()[name]
    assert (line["gpus"], line["model"]) == (0, "")
    (problem,) = line["problems"]
    assert all(key in problem["message"] for key in by_hand)
    assert by_hand.items() <= kube.labels(name).items()
    # NVML's word counts, so on a machine with such a GPU they are only replaced.
    master.report(name, facts_of("t4"))
    kube.wait_for(name, {N + "gpu.count": "1"})
    assert master.status()[name]["problems"] == []


@pytest.mark.parametrize("key", ["labelSources", "featureSources"])
def test_amds_health_does_not_hang_on_nvidias_source(file, key):
    config = file(f"core: {{{key}: [all, -gpu]}}")
    assert labels_of("--fake=mi300x", "--config", config)[F + "gpu-health"] == "ok"
    assert F + "gpu-health" not in labels_of("--fake=h100", "--config", config)


@pytest.mark.parametrize("command", ["outliers", "inventory"])
def test_a_selector_that_matches_nothing_is_a_failure(cluster, command):
    master, _ = cluster.fleet(1, labels={"pool": "a"})
    cli(command, "-l", "pool=a", "--master", master.query)
    said = refused(command, "-l", "pool=b", "--master", master.query, status=1)
    assert "no node with an agent matches 'pool=b'" in said


BROKEN = {
    "operator": {"matchFeatures": match("pci.device", vendor="Like")},
    "field": {"lables": {"a": "1"}},
    "value": {"labels": {"a": "not legal"}},
    "feature": {"matchFeatures": match("pci.devcie", vendor="Exists")},
    "template": {
        "labelsTemplate": "{{ fail }",
        "matchFeatures": match("pci.device", vendor="Exists"),
    },
}


def test_a_rule_that_cannot_be_used_is_printed_and_fails_the_command(cluster, file):
    master, (name,) = cluster.fleet(1, "h100-lost")
    commands = (
        ("labels", "--fake=h100-lost"),
        ("labels", f"--node={name}", "--master", master.query),
        ("diff", "--master", master.query, cluster.kubeconfig),
    )
    good = {"name": "good", "labels": {"good": "1"}}
    # Another rule's fault, and the machine's, are not those of the file.
    cluster.rule("theirs", {"name": "r"} | BROKEN["feature"])
    eventually(lambda: master.metric("rule_broken"))
    for command in commands:
        custom = {"sources": {"custom": [good]}}
        cli(*command, "--config", file(json.dumps(custom)))
        custom["sources"]["custom"].append({"name": "bad"} | BROKEN["value"])
        said = cli(*command, "--config", file(json.dumps(custom)), status=1).output
        assert "rule sources.custom/bad" in said
        cli(*command, "--rules", file(rule_manifest("r", good)))
        for body in BROKEN.values():
            rules = file(rule_manifest("r", good, {"name": "bad"} | body))
            said = cli(*command, "--rules", rules, status=1).output
            assert "rule r/bad" in said
            assert "good" in said


def test_labels_says_which_groups_a_machine_belongs_to(cluster, file):
    groups = "\n---\n".join(json.dumps(group(name, terms)) for name, terms in TERMS.items())
    alone = file(groups, "groups.yaml")
    both = file(f"{groups}\n---\n{rule_manifest('r', {'name': 'r', 'labels': {'a': '1'}})}")
    view = cli_json("labels", "--fake=h100-lost", "--rules", both)
    belongs = {one["group"]: one["member"] for one in view["groups"]}
    assert belongs == {"direct": True, "failing": True, "nvidia": True, "warning": False}
    assert view["labels"][F + "a"] == "1"
    said = cli("labels", "--fake=t4", "--rules", alone).stdout
    assert re.search(r"nvidia +belongs\n", said)
    assert re.search(r"failing +does not belong", said)
    master, (name,) = cluster.fleet(1, "t4")
    on_node = master.ask("labels", f"--node={name}", "--rules", alone)["groups"]
    assert on_node == cli_json("labels", "--fake=t4", "--rules", alone)["groups"]
    broken = file(json.dumps(group("g", BROKEN["operator"]["matchFeatures"])))
    assert "rule g/g" in cli("labels", "--fake=t4", "--rules", broken, status=1).stdout
