"""The master beside autoscalers, other writers of Nodes, and Nodes that can run no agent."""

import json

import pytest
import yaml

from tests.support.common import NFD, OURS, F, N, cli, eventually, refused
from tests.support.kube import LEASES, NAMESPACE, NFD_API, NODES, chart
from tests.support.wire import facts_of, without_nvml

MEMORY, HEALTH = N + "gpu.memory", F + "gpu-health"
UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
POOL = {"karpenter.sh/nodepool": "gpu"}


def findings(cluster, code, status=0):
    found = cluster.cli_json("check", status=status)["findings"]
    return {one["node"]: one["message"] for one in found if one["code"] == code}


def register(kube, name, labels):
    """The one patch in which Karpenter copies its pool's labels and lifts its taint."""
    labels = labels | {"karpenter.sh/registered": "true"}
    kube.patch(f"{NODES}/{name}", {"metadata": {"labels": labels}, "spec": {"taints": None}})


@pytest.mark.parametrize("taints", [[UNREGISTERED], None], ids=["tainted", "without-the-taint"])
def test_karpenters_registration_passes_and_check_names_what_we_replace(cluster, kube, taints):
    master = cluster.master()
    for name in ("differs", "agrees", "unseen"):
        kube.add_node(name, POOL, taints=taints, gpus=1)
        master.report(name, facts_of("t4"))
        kube.wait_for(name, {MEMORY: "15360"})
    register(kube, "differs", {MEMORY: "16384"})
    register(kube, "agrees", {MEMORY: "15360"})
    kube.wait_for("differs", {MEMORY: "15360"})
    eventually(lambda: OURS + "registered" not in kube.annotations("agrees"))
    master.kill()
    register(kube, "unseen", {MEMORY: "16384"})
    master.restart().report("unseen", facts_of("t4"))
    kube.wait_for("unseen", {MEMORY: "15360"})

    said = (
        f"the node was registered with {MEMORY}=16384, and nodefacts has changed the value to 15360"
    )
    assert findings(cluster, "registered-value-replaced") == {"differs": said, "unseen": said}
    edit = {"metadata": {"labels": {MEMORY: "1"}}}
    assert kube.request("PATCH", f"{NODES}/differs", edit).status == 403


def test_a_value_of_ours_that_changes_around_the_registration_is_not_the_pools(cluster, kube):
    master = cluster.master()
    kube.add_node("n", POOL, taints=[UNREGISTERED], gpus=8)
    master.report("n", facts_of("h100"))
    kube.wait_for("n", {HEALTH: "ok"})
    master.kill()
    register(kube, "n", {MEMORY: "1"})
    master.restart().report("n", facts_of("h100-lost"))
    kube.wait_for("n", {HEALTH: "degraded"})
    assert json.loads(kube.annotations("n")[OURS + "registered"])["replaced"] == {MEMORY: "1"}


def test_a_value_that_the_kubelet_registered_is_named_and_a_change_of_facts_is_not(cluster, kube):
    kube.add_node("n", {MEMORY: "16384", N + "gpu.count": "8"}, gpus=8)
    master = cluster.master()
    master.report("n", facts_of("a100"))
    kube.wait_for("n", {N + "gpu.family": "ampere"})
    master.report("n", facts_of("h100"))
    memory = kube.wait_for("n", {N + "gpu.family": "hopper"})[MEMORY]
    assert findings(cluster, "registered-value-replaced") == {
        "n": f"the node was registered with {MEMORY}=16384, "
        f"and nodefacts has changed the value to {memory}"
    }


def test_the_autoscalers_status_taint_is_ours_to_set_and_its_start_up_taint_is_not(cluster, kube):
    status, start_up = (
        f"{word}-taint.cluster-autoscaler.kubernetes.io/fault" for word in ("status", "startup")
    )
    master, (name,) = cluster.fleet(1, config={"enableTaints": True})
    taints = [{"key": key, "effect": "NoSchedule"} for key in (status, start_up)]
    cluster.rule("r", {"name": "r", "taints": taints})
    eventually(lambda: kube.taints(name) == {f"{status}:NoSchedule": ""})
    assert "cluster-autoscaler stops scaling" in str(master.status()[name]["problems"])
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: kube.taints(name) == {})


def fill_annotations(kube, name, spare):
    used = sum(len(key) + len(text) for key, text in kube.annotations(name).items())
    filler = {"filler": "x" * (256 * 1024 - used - len("filler") - spare)}
    kube.patch(f"{NODES}/{name}", {"metadata": {"annotations": filler}})


@pytest.mark.parametrize("spare", [0, 30, 1100])
def test_a_fault_is_labelled_on_a_node_whose_annotations_are_nearly_full(cluster, kube, spare):
    master, (name,) = cluster.fleet(1, "h100")
    fill_annotations(kube, name, spare)
    master.report(name, facts_of("h100-lost"))
    kube.wait_for(name, {HEALTH: "degraded", F + "gpu-remedy": "reboot"})
    master.report(name, facts_of("h100"))
    kube.wait_for(name, {HEALTH: "ok"})


def test_a_verdict_waits_for_no_record_where_no_history_is_left_to_give_way(cluster, kube):
    master, (full, *others) = cluster.fleet(3, "h100", config={"enableTaints": True})
    cluster.expects_refusals = True
    kube.patch(f"{NODES}/{full}", {"metadata": {"annotations": {OURS + "history": None}}})
    fill_annotations(kube, full, 0)
    cluster.rule("r", {"name": "all", "taints": [{"key": "a.example/t", "effect": "NoExecute"}]})
    eventually(lambda: kube.held() == others)
    master.report(full, without_nvml(facts_of("h100")))
    kube.wait_for(full, {HEALTH: "unknown"})
    master.report(full, facts_of("h100-lost"))
    kube.wait_for(full, {HEALTH: "degraded"})
    assert kube.taints(full) == {}


def test_labels_are_written_where_admission_refuses_the_history(cluster, kube):
    master, (name,) = cluster.fleet(1, "h100")
    kube.patch(f"{NODES}/{name}", {"metadata": {"annotations": {OURS + "history": None}}})
    cluster.expects_refusals = True
    cluster.refuse(OURS + "history", part="annotations")
    master.report(name, facts_of("h100-lost"))
    kube.wait_for(name, {HEALTH: "degraded"})


def node_feature(kube, name, node, namespace="default"):
    metadata = {"name": name, "namespace": namespace, "labels": {NFD + "node-name": node}}
    header = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature"}
    kube.create(header | {"metadata": metadata, "spec": {"labels": {f"a.example/{name}": "1"}}})


def node_features(kube):
    return sorted(one["metadata"]["name"] for one in kube.items(f"{NFD_API}/nodefeatures"))


def test_a_node_feature_goes_with_its_node(cluster, kube):
    node_feature(kube, "orphan", "long-gone")
    master, names = cluster.fleet(2)
    eventually(lambda: node_features(kube) == [])
    node_feature(kube, "early", "yet-to-come")
    node_feature(kube, "nvidia-features-for-n00", "n00")
    for name in names:
        node_feature(kube, f"of-{name}", name)
        kube.wait_for(name, {f"a.example/of-{name}": "1"})
    watch = cluster.watch()
    kube.delete(f"{NODES}/n00")
    kube.add_node("n00")
    master.report("n00", facts_of("t4"))
    eventually(lambda: node_features(kube) == ["early", "of-n01"])
    eventually(lambda: master.report("n00", facts_of("t4")) or MEMORY in kube.labels("n00"))
    uid = kube.node("n00")["metadata"]["uid"]
    states = [one for one in watch.history()["n00"] if one["metadata"]["uid"] == uid]
    assert "a.example/of-n00" not in json.dumps(states)


def test_a_node_feature_that_a_finalizer_keeps_gives_nothing_to_a_new_node(cluster, kube):
    master, (name,) = cluster.fleet(1)
    path = f"{NFD_API}/namespaces/default/nodefeatures/kept"
    node_feature(kube, "kept", name)
    kube.patch(path, {"metadata": {"finalizers": ["a.example/wait"]}})
    cluster.stack.callback(kube.patch, path, {"metadata": {"finalizers": None}})
    kube.wait_for(name, {"a.example/kept": "1"})
    kube.delete(f"{NODES}/{name}")
    eventually(lambda: "deletionTimestamp" in kube.get(path)["metadata"])
    kube.add_node(name)
    node_feature(kube, "new", name)
    eventually(lambda: master.report(name, facts_of("t4")) or "a.example/new" in kube.labels(name))
    assert "a.example/kept" not in kube.labels(name)


def test_a_dry_run_deletes_no_node_feature_and_gives_none_to_a_new_node(cluster, kube):
    master, (name,) = cluster.fleet(1, "t4", "--dry-run")
    node_feature(kube, "old", name)

    def labels():
        master.report(name, facts_of("t4"))
        return master.ask("labels", f"--node={name}")["labels"]

    eventually(lambda: "a.example/old" in labels())
    kube.delete(f"{NODES}/{name}")
    eventually(lambda: master.metric("nodes") == 0)
    kube.add_node(name)
    eventually(lambda: master.metric("nodes") == 1)
    assert "a.example/old" not in labels()
    assert node_features(kube) == ["old"]


LINUX = {"kubernetes.io/os": "linux", "pool": "ours"}
NO_AGENT = {
    "fargate": LINUX | {"eks.amazonaws.com/compute-type": "fargate"},
    "virtual": LINUX | {"type": "virtual-kubelet"},
    "windows": LINUX | {"kubernetes.io/os": "windows"},
    "left-out": LINUX | {"pool": "theirs"},
}


def test_one_scope_for_the_daemon_sets_the_reports_and_the_metrics(cluster, kube, file):
    sets = [one for one in chart("agent.nodeSelector.pool=ours") if one["kind"] == "DaemonSet"]
    for one in sets:
        kube.create(one)
        cluster.stack.callback(kube.delete, f"{kube.path_of(one)}/{one['metadata']['name']}")
    master, _ = cluster.fleet(1, labels=LINUX)
    for name, labels in (NO_AGENT | {"silent": LINUX}).items():
        kube.add_node(name, labels)
    eventually(lambda: master.metric("nodes") == 6)

    views = cluster.cli_json("why", "-f", file(yaml.safe_dump_all(sets)))["workloads"]
    assert sorted(name for view in views for name in view["matching"]) == ["n00", "silent"]
    assert master.metric("nodes_unheard") == 1
    assert list(master.status()) == ["n00", "silent"]
    assert "meant to run on 4 other nodes" in cli("status", "--master", master.query).stdout
    assert [node["name"] for node in master.ask("health")["nodes"]] == ["n00", "silent"]
    assert [row["node"] for row in master.ask("inventory")] == ["n00", "silent"]
    assert master.ask("outliers")["unreported"] == ["silent"]
    assert list(findings(cluster, "no-discovery-labels", status=1)) == ["silent"]
    said = refused("facts", "--node=fargate", "--master", master.query, status=1)
    assert "no agent is meant to run there" in said
    saved = file(kube.kubectl("get", "nodes,ds", "-A", "-o", "json").stdout, "saved.json")
    assert "Checked 2 nodes" in cli("check", "--from-file", saved, status=1).stdout

    # An agent that someone runs there all the same is heard.
    master.report("left-out", facts_of("t4"))
    kube.wait_for("left-out", {MEMORY: "15360"})
    assert "left-out" in master.status()


@pytest.mark.parametrize("account", ["nodefacts-master", "nodefacts-placer"])
def test_a_lease_has_the_priority_of_leader_election_and_a_node_does_not(cluster, kube, account):
    levels = kube.items("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
    names = {level["metadata"]["uid"]: level["metadata"]["name"] for level in levels}
    as_account = {"Authorization": f"Bearer {kube.token(account, NAMESPACE)}"}

    def level_of(path):
        answer = kube.request("GET", path, headers=as_account)
        return names[answer.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    eventually(lambda: level_of(f"{LEASES}/{account}") == "leader-election")
    assert level_of(NODES) == "workload-low"
