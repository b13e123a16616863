"""A whole migration from NFD and GFD, and the accidents around one."""

import pytest
import yaml

from nodefacts_core.facts.model import Feature, ok
from tests.support import peers
from tests.support.common import NFD, OURS, F, N, eventually, labels_of, match
from tests.support.kube import NAMESPACE, NODES, chart
from tests.support.wire import facts_of

OSTREE, MPS = F + "system-os_release.OSTREE_VERSION", N + "mps.capable"
RHCOS = 'ID="rhcos"\nVERSION_ID="4.16"\nOSTREE_VERSION="416.94.1-0"\nRHEL_VERSION="9.4"\n'
WORKER = {"sources": {"pci": {"deviceLabelFields": ["vendor", "device"]}}}
SHARING = {"version": "v1", "sharing": {"mps": {"resources": [{"name": "gpu", "replicas": 4}]}}}
TAINT = {"key": "example.com/gpu", "value": "yes", "effect": "NoSchedule"}


def install(cluster, *objects):
    for found in objects:
        cluster.kube.create(found)
        path = f"{cluster.kube.path_of(found)}/{found['metadata']['name']}"
        cluster.stack.callback(cluster.kube.delete, path)


def preflight(cluster, master, status):
    view = master.ask("preflight", cluster.kubeconfig, status=status)
    assert view["clean"] is (status == 0)
    return view, {one["key"]: one for one in view["keys"] if one["protected"] or one["workloads"]}


def master_from(cluster, file, values, *flags):
    """Our master with the files, flags and rights that the chart gives it for these values."""
    objects = chart(values=file(values, "values.yaml"))
    by_name = {(one["kind"], one["metadata"]["name"]): one for one in objects}
    rights = [by_name[kind, "nodefacts-gpu-config"] for kind in ("Role", "RoleBinding")]
    if not cluster.kube.get(f"{cluster.kube.path_of(rights[0])}/nodefacts-gpu-config"):
        install(cluster, *rights)
    files = by_name["ConfigMap", "nodefacts-config"]["data"]
    (container,) = by_name["Deployment", "nodefacts-master"]["spec"]["template"]["spec"][
        "containers"
    ]
    given = [flag for flag in container["args"] if flag.startswith("--gpu-config")]
    for flag in container["args"]:
        if flag.startswith("--config="):
            name = flag.rpartition("/")[2]
            given.append(f"--config={file(files[name], name)}")
    return cluster.master(*given, *flags)


def test_from_rhcos_with_mps_no_selected_label_is_ever_absent_or_changed(cluster, kube, box, file):
    boxes = [box("t4", name) for name in ("a", "b")]
    given = (
        f"--config={file(yaml.safe_dump(WORKER), 'worker')}",
        f"--gpu-config={file(yaml.safe_dump(SHARING), 'sharing')}",
    )
    for one in boxes:
        one.write("etc/os-release", RHCOS)
        labels = labels_of(*one.flags, *given)
        labels, annotations = peers.as_nfd_leaves_it(labels, "example.com/gpu=yes:NoSchedule")
        kube.add_node(one.name, labels, annotations, [TAINT])
    (card,) = (key for key in labels if key.startswith(F + "pci-10de_"))
    selected = {OSTREE: "416.94.1-0", MPS: "true", card: "true"}
    for name, key in (("driver", OSTREE), ("mps", MPS), ("tuner", card)):
        cluster.daemon_set(name, nodeSelector={key: selected[key]})
    cluster.rule("taint", {"name": "all", "taints": [TAINT]})
    install(
        cluster,
        peers.nfd("nfd-master", "-enable-taints", "-port=8080"),
        peers.nfd("nfd-worker"),
        peers.gfd("sharing", default="mps", strategy="none"),
        peers.config_map("nfd-master", {"conf": None}),
        peers.config_map("nfd-worker", {"conf": WORKER}),
        peers.config_map("sharing", {"mps": SHARING, "plain": {"version": "v1"}}),
    )
    watch, agents = cluster.watch(), []

    def served_by(master):
        while agents:
            agents.pop().stop()
        agents.extend(cluster.agent(master, one.name, *one.flags) for one in boxes)
        eventually(
            lambda: all(
                line["driver"] != "" and line["connected"] and not line["unknown"]
                for line in master.status().values()
            )
        )
        master.settle("a", "b")
        return master

    master = cluster.master("--dry-run")
    assert preflight(cluster, master, status=1)[0]["unreported"] == ["a", "b"]
    view, dangers = preflight(cluster, served_by(master), status=1)
    assert {
        key: (one["fate"], one["workloads"], one["carried"]) for key, one in dangers.items()
    } == {
        N + "gpu.product": ("change", [], True),
        "example.com/gpu:NoSchedule": ("unmade", [], True),
        MPS: ("change", ["default/daemonset/mps"], True),
        card: ("unmade", ["default/daemonset/tuner"], True),
    }
    assert {key for key, one in dangers.items() if one["held"]} == {MPS, N + "gpu.product"}
    assert "gpuConfig" in dangers[MPS]["mend"]
    assert "deviceLabelFields" in dangers[card]["why"]
    (taint,) = (one for one in view["keys"] if one["kind"] == "taints")
    assert (taint["mend"], taint["carried"]) == ("config.enableTaints", True)
    assert "Do not adopt yet" in cluster.cli("status", "--master", master.query).stdout
    print(cluster.cli("preflight", "--master", master.query, status=1).stdout)

    values = cluster.cli("preflight", "--values").stdout
    master.stop()
    master = served_by(master_from(cluster, file, values, "--dry-run"))
    view, _ = preflight(cluster, master, status=0)
    assert [one["key"] for one in view["keys"] if one["fate"] != "add"] == [N + "gfd.timestamp"]
    assert "nodefacts adopt" in cluster.cli("status", "--master", master.query).stdout
    assert not cluster.node_writes()

    cluster.cli("adopt")
    master.stop()
    served_by(master_from(cluster, file, values))
    for one in boxes:
        kube.wait_for(one.name, {F + "gpu-health": "ok"})
    cluster.cli("prune", "--inherited")
    assert watch.lost_labels() == {N + "gfd.timestamp"}
    for states in watch.history().values():
        for state in states:
            assert state["metadata"]["labels"].items() >= selected.items()
            assert state["spec"]["taints"] == [TAINT]
    assert not kube.held()


@pytest.mark.parametrize("listed_by_nfd", [True, False])
def test_the_first_write_after_adopt_ends_no_pod_even_on_one_node_of_many(
    cluster, kube, listed_by_nfd
):
    labels, annotations = peers.as_nfd_leaves_it(labels_of("--fake=t4"))
    if not listed_by_nfd:
        annotations[NFD + "feature-labels"] = annotations[NFD + "feature-labels"].replace(MPS, "")
    names = [f"n{number}" for number in range(12)]
    for name in names:
        kube.add_node(name, labels | ({MPS: "true"} if name == "n0" else {}), annotations)
    cluster.daemon_set("mps", nodeSelector={MPS: "true"})
    cluster.cli("adopt")
    master = cluster.master()
    for name in names:
        master.report(name, facts_of("t4"))
    eventually(lambda: kube.held() == ["n0"])
    assert kube.wait_for("n0", {F + "gpu-health": "ok"})[MPS] == "true"
    master.restart().report("n0", facts_of("t4", local={"later": "true"}))
    assert kube.wait_for("n0", {F + "later": "true"})[MPS] == "true"
    cluster.cli("approve")
    kube.wait_for("n0", {MPS: "false"})


def test_a_rule_on_gfds_file_is_named_although_it_matches_now(cluster, kube):
    from_file = {N + "gpu.family": "turing"}
    rule = {"name": "r", "labels": {"turing": "true"}}
    cluster.rule(
        "old", rule | {"matchFeatures": match("local.label", **{N + "gpu.family": ["turing"]})}
    )
    kube.add_node("n", *peers.as_nfd_leaves_it(labels_of("--fake=t4") | {F + "turing": "true"}))
    cluster.daemon_set("app", nodeSelector={F + "turing": "true"})
    origins = ok(Feature(attributes=dict.fromkeys(from_file, "gfd:1")))
    master = cluster.master("--dry-run")
    master.report("n", facts_of("t4", local=from_file, local_origin=origins))
    _, dangers = preflight(cluster, master, status=1)
    assert list(dangers) == [F + "turing"]
    assert "only while GFD's file is in features.d" in dangers[F + "turing"]["why"]
    assert "gpu.device" in dangers[F + "turing"]["mend"]


def test_like_nodes_each_get_the_cause_in_their_own_values(cluster, kube):
    rule = {"name": "r", "labels": {"chosen": "true"}}
    cluster.rule("by-name", rule | {"matchFeatures": match("system.name", nodename=["other"])})
    master, names = cluster.master("--dry-run"), ["first", "second"]
    for name in names:
        kube.add_node(
            name, *peers.as_nfd_leaves_it(labels_of("--fake=t4") | {F + "chosen": "true"})
        )
        master.report(name, facts_of("t4", system_name=ok(Feature(attributes={"nodename": name}))))
    view, _ = preflight(cluster, master, status=0)
    causes = {one["nodes"][-1]: one["why"] for one in view["keys"] if one["key"] == F + "chosen"}
    assert list(causes) == names
    assert all(name in why for name, why in causes.items())


def test_an_nfd_that_lists_keys_again_is_reported_with_the_way_out(cluster, kube):
    master, (name,) = cluster.fleet(1)
    listed = {NFD + "feature-labels": "pci-10de.present"}
    kube.patch(f"{NODES}/{name}", {"metadata": {"annotations": listed}})
    (finding,) = (
        f for f in cluster.cli_json("check", status=1)["findings"] if f["code"] == "two-owners"
    )
    assert "pci-10de.present" in finding["message"]
    eventually(lambda: "master.replicaCount=0" in str(master.status()[name]["problems"]))
    eventually(lambda: "pci-10de.present" not in kube.annotations(name)[OURS + "feature-labels"])
    cluster.cli("adopt")
    eventually(lambda: not master.status()[name]["problems"])
    assert "two-owners" not in cluster.cli("check").stdout


def test_the_plugins_config_map_is_followed_where_it_is(cluster, kube, file):
    values = {"gpuConfig": {"configMap": "sharing", "namespace": "default"}}
    files = {"default": SHARING, "unused": {"sharing": {"mps": {"resources": []}}}}
    install(cluster, sharing := peers.config_map("sharing", files))
    master = master_from(cluster, file, yaml.safe_dump(values))
    kube.add_node("n")
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {N + "gpu.replicas": "4"})
    path = f"{kube.path_of(sharing)}/sharing"
    kube.patch(path, {"data": {"default": sharing["data"]["default"].replace("4", "8")}})
    kube.wait_for("n", {N + "gpu.replicas": "8"})
    kube.delete(path)
    eventually(lambda: "no ConfigMap default/sharing" in str(master.ask("status")["master"]))
    master.restart().report("n", facts_of("t4", local={"later": "true"}))
    assert kube.wait_for("n", {F + "later": "true"})[N + "gpu.replicas"] == "8"
    account = f"--as=system:serviceaccount:{NAMESPACE}:nodefacts-master"
    other = kube.kubectl("auth", "can-i", "--list", "-n", "default", account).stdout
    assert [line.split()[2] for line in other.splitlines() if "configmaps" in line] == ["[sharing]"]


def test_every_way_of_depending_on_a_label_counts(cluster, kube):
    keys = [F + name for name in ("spread", "together", "runtime", "free")]
    kube.add_node("n", *peers.as_nfd_leaves_it(labels_of("--fake=t4") | dict.fromkeys(keys, "a")))
    spread = {"maxSkew": 1, "topologyKey": F + "spread", "whenUnsatisfiable": "DoNotSchedule"}
    terms = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": F + "together"}]}
    cluster.daemon_set("d", topologySpreadConstraints=[spread], affinity={"podAffinity": terms})
    scheduling = {"nodeSelector": {F + "runtime": "a"}}
    header = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}}
    install(cluster, header | {"handler": "kata", "scheduling": scheduling})
    master = cluster.master("--dry-run")
    master.report("n", facts_of("t4"))
    _, dangers = preflight(cluster, master, status=1)
    assert {key: one["workloads"] for key, one in dangers.items()} == {
        F + "spread": ["default/daemonset/d"],
        F + "together": ["default/daemonset/d"],
        F + "runtime": ["runtimeclass/kata"],
    }
    assert "did you mean spread" not in dangers[F + "spread"]["why"]


def test_the_lists_of_an_instance_of_nfd_keep_preflight_from_being_clean(cluster, kube):
    kube.add_node("n", {MPS: "true"}, {f"gpu.{NFD}feature-labels": MPS})
    view, _ = preflight(cluster, cluster.master("--dry-run"), status=1)
    assert view["nodesOfInstances"] == ["n"]


def test_helm_reads_the_printed_values_as_nfd_did(cluster, file):
    options = (
        "-options={sources: {pci: {deviceClassWhitelist: [0108, 1e3]}, kernel: {configOpts: [y]}}}"
    )
    install(cluster, peers.nfd("nfd-worker", options))
    objects = chart(values=file(cluster.cli("preflight", "--values").stdout))
    (files,) = (one["data"] for one in objects if one["metadata"]["name"] == "nodefacts-config")
    sources = yaml.safe_load(files["nodefacts.yaml"])["sources"]
    assert sources["pci"] == {"deviceClassWhitelist": ["0108", "1e3"]}
    assert sources["kernel"] == {"configOpts": ["y"]}
