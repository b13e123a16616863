"""NodeFeatureRule, NodeFeature and NodeFeatureGroup objects on a real API server."""

import os

import pytest

from nodefacts_core.node.history import Why, read_history
from nodefacts_core.node.ownership import HISTORY
from tests.support.common import NFD, F, N, cli, eventually, labels_of, match, rule_manifest
from tests.support.kube import NAMESPACE, NFD_API, NODES
from tests.support.machines import write
from tests.support.wire import facts_of, without_nvml

TAINTS = {"enableTaints": True}
IB = match("kernel.loadedmodule", ib_core="Exists")


def outputs(value):
    return {
        "labels": {"example.com/l": value},
        "annotations": {"example.com/a": value},
        "extendedResources": {"example.com/r": value},
        "taints": [{"key": "example.com/t", "value": value, "effect": "NoSchedule"}],
    }


def values_on(kube, name):
    status = kube.node(name)["status"]
    return {
        kube.labels(name).get("example.com/l"),
        kube.annotations(name).get("example.com/a"),
        kube.taints(name).get("example.com/t:NoSchedule"),
        *(status[part].get("example.com/r") for part in ("capacity", "allocatable")),
    }


def custom(kind, name, spec, namespace="default", **metadata):
    metadata |= {"name": name, "namespace": namespace}
    return {
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def start(cluster, **options):
    master = cluster.master(**options)
    for name in ("h100", "cpu"):
        cluster.kube.add_node(name)
        master.report(name, facts_of(name))
    master.settle("h100", "cpu")
    return master


def test_all_four_outputs_follow_the_rule_with_no_new_report(cluster, kube, file):
    master = start(cluster, config=TAINTS)
    for value in ("1", "2"):
        cluster.rule("r", {"name": "ib", "matchFeatures": IB, **outputs(value)})
        eventually(lambda value=value: values_on(kube, "h100") == {value})
    kube.patch(f"{NODES}/h100", {"spec": {"taints": None}})
    eventually(lambda: values_on(kube, "h100") == {"2"})
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: values_on(kube, "h100") == {None})
    assert (master.metric("reports_total"), cluster.node_writes().count("cpu")) == (2, 1)

    rule = file(
        rule_manifest("r", {"name": "ib", "labels": {"ib": "yes"}, "matchFeatures": IB}),
        "rule.json",
    )
    held = file(cli("facts", "--node=h100", f"--master={master.query}", "-o", "yaml").stdout)
    assert labels_of("--facts", held, "--rules", rule) == kube.labels("h100") | {F + "ib": "yes"}
    assert master.ask("labels", "--node=h100", "--rules", rule)["labels"][F + "ib"] == "yes"


@pytest.mark.parametrize("status", [500, None], ids=["failing", "slow"])
def test_a_restart_writes_nothing_whatever_listing_the_rules_does(cluster, kube, status):
    template = "{{ range .gpu.device }}vbios-{{ .vbios }}=true\n{{ end }}"
    cluster.rule(
        "r",
        {"name": "ib", "matchFeatures": IB, **outputs("1")},
        {
            "name": "t",
            "labelsTemplate": template,
            "matchFeatures": match("gpu.device", vbios="Exists"),
        },
    )
    kube.add_node("n")
    proxy = cluster.proxy()
    master = cluster.master(config=TAINTS, proxy=proxy)
    agent = cluster.agent(master, "n", "--fake=h100")
    kube.wait_for("n", {F + "vbios-96.00.74.00.01": "true"})
    master.settle("n")
    writes = cluster.node_writes()
    master.kill()
    eventually(lambda: not agent.ready)
    fault = proxy.fail(r"nodefeaturerules\?limit", status, float("inf"))
    master.start()
    eventually(lambda: fault.hits >= (3 if status else 1) and master.metric("nodes") == 1)
    assert (master.ready, agent.ready) == (False, False)
    proxy.release(fault)
    master.wait_until_ready().settle("n")
    assert master.explain("n", "vbios-96.00.74.00.01")["note"] == ""
    master.settle("n")
    assert cluster.node_writes() == writes


def test_a_taint_that_someone_adds_during_our_write_survives(cluster, kube):
    proxy = cluster.proxy()
    start(cluster, config=TAINTS, proxy=proxy)
    fault = proxy.hold("^PATCH")
    cluster.rule("r", {"name": "ib", "matchFeatures": IB, **outputs("1")})
    eventually(lambda: fault.hits)
    kube.patch(f"{NODES}/h100", {"spec": {"taints": [{"key": "theirs", "effect": "NoExecute"}]}})
    proxy.release(fault)
    eventually(
        lambda: kube.taints("h100") == {"theirs:NoExecute": "", "example.com/t:NoSchedule": "1"}
    )


def test_unknown_facts_flip_no_rule_even_on_a_fresh_master(cluster, kube):
    cluster.rule(
        "r",
        {
            "name": "gpu",
            "labels": {"big": "true"},
            "vars": {"works": "true"},
            "matchFeatures": match("gpu.device", name="Exists"),
        },
        {
            "name": "evict",
            "taints": [{"key": "example.com/no-gpu", "effect": "NoExecute"}],
            "matchFeatures": match("rule.matched", works="DoesNotExist"),
        },
    )
    kube.add_node("n")
    master = cluster.master(
        config=TAINTS | {"gpu": {"gracePeriod": "1s"}, "brake": {"enabled": False}}
    )
    master.report("n", facts_of("h100"))
    kube.wait_for("n", {F + "big": "true"})
    watch = cluster.watch()
    master.restart().report("n", without_nvml(facts_of("h100")))
    kube.wait_for("n", {N + "gpu.count": None, F + "big": "true"})
    assert not any(state["spec"].get("taints") for state in watch.history()["n"])
    master.report("n", facts_of("cpu"))
    eventually(lambda: kube.taints("n") and F + "big" not in kube.labels("n"))


def test_greedy_templates_fail_alone_with_one_event_each(cluster, kube):
    master = start(cluster)
    greedy = {
        "loop": "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}a=b",
        "string": 'a={{ repeat 2000000000 "x" }}',
        "nesting": "{{ if 1 }}" * 3000 + "a=b" + "{{ end }}" * 3000,
    }
    rules = [
        {"name": n, "labelsTemplate": t, "matchFeatures": match("kernel.version", major="Exists")}
        for n, t in greedy.items()
    ]
    cluster.rule("r", *rules, {"name": "fine", "labels": {"fine": "true"}})
    for name in ("h100", "cpu"):
        kube.wait_for(name, {F + "fine": "true", F + "a": None})
    eventually(lambda: len(kube.events("RuleBroken")) == 3)
    assert master.metric("rule_broken") == 3
    assert {event["involvedObject"]["name"] for event in kube.events("RuleBroken")} == {"r"}
    cluster.rule("r", {"name": "fine", "labels": {"fine": "again"}})
    eventually(lambda: master.metric("rule_broken") == 0)
    assert len(kube.events("RuleBroken")) == 3


def test_a_nodes_first_labels_wait_for_a_late_template_and_come_in_one_patch(
    cluster, kube, tmp_path
):
    go = tmp_path / "go"
    os.mkfifo(go)
    hold = f"import sys\nif sys.orig_argv[-1].endswith('templates.child'): open({str(go)!r}).read()"
    site = write(tmp_path / "site", {"sitecustomize.py": hold})
    terms = match("gpu.device", name="Exists")
    cluster.rule("r", {"name": "t", "labelsTemplate": "a=b", "matchFeatures": terms})
    master = cluster.master(env={"PYTHONPATH": str(site)})
    kube.add_node("old")
    master.report("old", facts_of("cpu"))
    master.settle("old")

    kube.add_node("new")
    for name in ("new", "old"):
        master.report(name, facts_of("h100"))
    kube.wait_for("old", {N + "gpu.count": "8", F + "a": None})
    assert N + "gpu.count" not in kube.labels("new")

    go.write_text("")
    for name in ("new", "old"):
        kube.wait_for(name, {N + "gpu.count": "8", F + "a": "b"})
    assert [entry.why for entry in read_history(kube.annotations("new")[HISTORY])] == [Why.FIRST]


def test_third_parties_are_heard_and_nfds_leftovers_are_not(cluster, kube):
    master, for_cpu = start(cluster), {NFD + "node-name": "cpu"}
    kube.create(
        custom(
            "NodeFeature",
            "cpu",
            {"labels": {"stale-worker": "true"}},
            labels=for_cpu,
            annotations={NFD + "worker.version": "v0.18"},
        )
    )
    kube.create(
        custom(
            "NodeFeature",
            "nvidia-features-for-cpu",
            {"labels": {N + "gpu.count": "8"}},
            labels=for_cpu,
        )
    )
    features = {"flags": {"vendor.cards": {"elements": {"fast": {}}}}}
    kube.create(
        custom(
            "NodeFeature",
            "vendor",
            {"labels": {"vendor.example/card": "yes"}, "features": features},
            labels=for_cpu,
        )
    )
    cluster.rule(
        "r",
        {
            "name": "fast",
            "labels": {"fast": "true"},
            "matchFeatures": match("vendor.cards", fast="Exists"),
        },
    )
    theirs = {"vendor.example/card": "yes", F + "fast": "true"}
    kube.wait_for("cpu", theirs | {F + "stale-worker": None, N + "gpu.count": None})
    master.configure(
        {
            "restrictions": {
                "nodeFeatureNamespaceSelector": {
                    "matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}
                }
            }
        }
    )
    kube.wait_for("cpu", dict.fromkeys(theirs))
    master.configure({"restrictions": {"denyNodeFeatureLabels": True}})
    kube.wait_for("cpu", theirs | {"vendor.example/card": None})
    kube.delete(f"{NFD_API}/namespaces/default/nodefeatures/vendor")
    kube.wait_for("cpu", dict.fromkeys(theirs))


def test_a_group_lists_its_nodes(cluster, kube):
    master = start(cluster)
    kube.create(
        custom(
            "NodeFeatureGroup",
            "ib",
            {"featureGroupRules": [{"name": "ib", "matchFeatures": IB}]},
            NAMESPACE,
        )
    )

    def members():
        status = kube.get(f"{NFD_API}/namespaces/{NAMESPACE}/nodefeaturegroups/ib").get(
            "status", {}
        )
        return [node["name"] for node in status.get("nodes", ())]

    eventually(lambda: members() == ["h100"])
    master.report("cpu", facts_of("h100"))
    eventually(lambda: members() == ["cpu", "h100"])
    kube.delete(f"{NODES}/h100")
    eventually(lambda: members() == ["cpu"])
