"""status, explain and diff, against a running master."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import grpc
import pytest

from nodefacts_core.facts.model import Feature, ok
from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.processes import nodefacts
from tests.support.common import (
    NFD,
    F,
    N,
    cli,
    eventually,
    is_a_version,
    match,
    refused,
    rule_manifest,
)
from tests.support.gangs import ASW
from tests.support.wire import facts_of, instances, without_nvml

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]x[/]\x9b"


def on_terminal(*arguments, **env):
    reader, writer = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80", "NO_COLOR": ""} | env
    with subprocess.Popen(
        list(map(str, nodefacts(*arguments))), stdout=writer, stderr=writer, env=env
    ):
        os.close(writer)
        output = b""
        with suppress(OSError):
            while data := os.read(reader, 65536):
                output += data
    os.close(reader)
    return output.decode()


def test_explain_names_the_owner_or_why_a_label_is_missing(cluster, kube):
    theirs = {F + "old": "1", "team": "ml", "kubernetes.io/os": "linux", N + "gpu.present": "true"}
    kube.add_node("gpu", theirs, {NFD + "feature-labels": "old"})
    kube.add_node("new")
    kube.add_node("silent")
    cluster.rule(
        "r",
        {
            "name": "big",
            "labels": {"big": "1"},
            "matchFeatures": match("gpu.device", family=["hopper"]),
        },
    )
    master = cluster.master()
    raid = {"class": "0104", "vendor": "1000", "device": "10e2"}
    pci = instances(*facts_of("t4").instances("pci.device"), raid)
    master.report("gpu", facts_of("t4", {"bad": "a b"}, pci_device=pci))
    master.report("new", facts_of("no-driver"))
    master.settle("gpu", "new")
    owners = [master.explain("gpu", key)["owner"] for key in (*theirs, "gpu.product")]
    assert owners == ["NFD", "someone else", "Kubernetes", "GPU Operator", "nodefacts"]
    for node, key, why in (
        ("gpu", "pci-1000.present", "class 0104 is not in sources.pci.deviceClassWhitelist"),
        ("gpu", "big", "rule r/big does not match: gpu.device: family In [hopper]: saw 'turing'"),
        ("gpu", "bad", "the value 'a b' must be"),
        ("gpu", "cpu-cpuid.SSE2", "attributeBlacklist lists it"),
        ("gpu", "gpu.prodcut", "did you mean nvidia.com/gpu.product?"),
        ("new", "gpu.product", "NVML has given no answer"),
        ("silent", "gpu.product", "check that an agent pod runs"),
    ):
        entry = master.explain(node, key)
        assert entry["value"] is None
        assert why in entry["note"]
    assert "did you mean gpu?" in refused("explain", "gpuu", "--master", master.query)
    assert re.search(r"silent .* NEVER +NO REPORT", cli("status", "--master", master.query).stdout)

    master.kill()
    alone = cluster.cli_json("explain", "gpu", "gpu.product")
    assert (alone["entries"][0]["owner"], alone["reported"]) == ("nodefacts", False)


def test_diff_shows_what_then_happens_and_writes_nothing(cluster, kube, file):
    master = cluster.master()
    cluster.rule("r", {"name": "r", "labels": {"tier": "old", "goes": "1"}})
    for name, machine in {"a": "t4", "b": "h100", "c": "cpu"}.items():
        kube.add_node(name)
        master.report(name, facts_of(machine))
        kube.wait_for(name, {F + "tier": "old"})
    spec = {"nodeSelector": {F + "goes": "1"}, "containers": [{"name": "c", "image": "c"}]}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "user"}, "spec": spec})
    rules = [
        {"name": "r", "labels": {"tier": "new"}},
        {
            "name": "t",
            "labelsTemplate": "gpus={{ len .gpu.device }}",
            "matchFeatures": match("gpu.device", family=["hopper"]),
        },
    ]
    before = kube.items("/api/v1/nodes")
    flags = ("--rules", file(rule_manifest("r", *rules)), cluster.kubeconfig)
    view = master.ask("diff", *flags)
    assert [(c["action"], c["key"], c["after"], c["nodes"]) for c in view["changes"]] == [
        ("remove", F + "goes", None, ["a", "b", "c"]),
        ("change", F + "tier", "new", ["a", "b", "c"]),
        ("add", F + "gpus", "8", ["b"]),
    ]
    assert [(w["workload"], w["nodesBefore"], w["nodesAfter"]) for w in view["workloads"]] == [
        ("pod/user", 3, 0)
    ]
    assert "3 of 3 nodes would change" in cli("diff", *flags, "--master", master.query).stdout
    config = file("sources: {pci: {deviceLabelFields: [class, vendor]}}", "config")
    assert (
        F + "pci-10de.present"
        in master.ask("diff", "--config", config, cluster.kubeconfig)["mayBeHeld"]
    )
    assert len(master.ask("diff", "--delete-rule=r", cluster.kubeconfig)["changes"]) == 2
    assert kube.items("/api/v1/nodes") == before
    cluster.rule("r", *rules)
    kube.wait_for("b", {change["key"]: change["after"] for change in view["changes"]})


def test_terminals_get_tables_that_fit_and_no_control_sequence_of_a_nodes(cluster, kube):
    name = "ip-10-120-33-217.eu-central-1.compute.internal"
    kube.add_node(name)
    master = cluster.master()
    noted = ok(Feature(attributes={HOSTILE: HOSTILE}, notes=(HOSTILE,)))
    master.report(name, facts_of("t4", local_label=noted, gpu_device=instances({"name": HOSTILE})))
    master.settle(name)
    for command in (["status"], ["explain", name], ["facts", "--node", name]):
        output = on_terminal(*command, "--master", master.query)
        plain = re.sub(r"\x1b\[[0-9;]*m", "", output)
        assert plain != output
        assert "[/]" in re.sub(r"\s", "", plain)
        assert plain.replace("\r\n", "").isprintable()
        assert (
            max(len(line) for line in plain.splitlines() if not line.startswith("warning:")) <= 80
        )
    assert not re.search(
        r"\x1b\[[0-9;]*3[0-9]", on_terminal("status", "--master", master.query, NO_COLOR="1")
    )
    assert "\x1b" not in cli("status", "--master", master.query).stdout + master.output


def test_the_agents_port_answers_no_query(cluster):
    master = cluster.master(tls=True)
    credentials = grpc.ssl_channel_credentials(cluster.mount_ca().read_bytes())
    with (
        grpc.secure_channel(
            master.address, credentials, [("grpc.enable_http_proxy", 0)]
        ) as channel,
        pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"),
    ):
        channel.unary_unary("/nodefacts.v1.Query/Status")(b"", timeout=30)


def test_completion_and_the_kubectl_plugin():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    script = """eval "$(nodefacts completion bash)"
        COMP_WORDS=(nodefacts labels --exp) COMP_CWORD=2; _nodefacts_completion nodefacts
        echo "${COMPREPLY[@]}"; kubectl_complete-nodefacts sani"""
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).split() == [
        "--explain",
        "sanitize",
        ":4",
    ]
    plugin = [binary("kubectl"), "nodefacts", "sanitize", "Tesla T4"]
    assert subprocess.check_output(plugin, env=env, text=True) == "Tesla-T4\n"


def completed(*words):
    command = [Path(sys.executable).with_name("kubectl_complete-nodefacts"), *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    *names, _directive = result.stdout.split()
    return names


def test_tab_completes_nodes_and_fakes(cluster, kube, tmp_path):
    for name in ("gpu-2", "gpu-1", "cpu-1"):
        kube.add_node(name)
    assert completed("status", cluster.kubeconfig, "gp") == ["gpu-1", "gpu-2"]
    assert completed("quarantine", "gpu-1", cluster.kubeconfig, "c") == ["cpu-1"]
    assert completed("labels", cluster.kubeconfig, "--node", "c") == ["cpu-1"]
    assert completed("status", f"--kubeconfig={tmp_path}/none", "gp") == []
    assert completed("health", "--fake", "h100-") == ["h100-lost", "h100-rdma", "h100-worn"]
    assert completed("lab", "add", "new", "--fake", "l") == ["l4"]
    (tmp_path / "nodes/t4-1").mkdir(parents=True)
    assert completed("lab", "--dir", tmp_path, "break", "t") == ["t4-1"]
    assert completed("lab", "reboot", "--dir", tmp_path, "t") == ["t4-1"]


def test_long_names_still_get_one_line_each(cluster, kube):
    names = [
        "gke-research-europe-west4-h100-pool-8f3a21bc-x7kq",
        "ip-10-120-33-217.eu-central-1.compute.internal",
    ]
    master = cluster.master()
    for name in names:
        kube.add_node(name)
        master.report(name, facts_of("h100"))
    master.settle(*names)
    _, first, second, *_ = cli(
        "status", "--master", master.query, env={"COLUMNS": "80"}
    ).stdout.splitlines()
    assert re.fullmatch(
        r"gke-res.*8f3a21bc-x7kq +8 x H100-80GB-HBM3 +570.86.15 +\d+s +agent away", first
    )
    assert second.startswith("ip-10-120-33-217.eu")
    assert names[0] in cli("status", "--master", master.query).stdout


def test_labels_of_a_node_go_by_the_clusters_policy_and_third_parties(cluster, kube, file):
    kube.add_node("n")
    master = cluster.master(
        f"--topology-map={file('nodes: {n: [leaf]}', 'map')}", config={"enableTaints": True}
    )
    master.report("n", facts_of("t4", {N + "gpu.count": "99"}))
    cluster.rule(
        "r",
        {
            "name": "r",
            "labels": {"example.com/card": "yes"},
            "matchFeatures": match("acme.card", id="Exists"),
        },
    )
    eventually(lambda: master.ask("status")["master"]["brokenRules"])
    assert "this node has no such feature" in master.explain("n", "card")["note"]
    metadata = {"name": "acme", "labels": {NFD + "node-name": "n"}}
    spec = {"features": {"attributes": {"acme.card": {"elements": {"id": "1"}}}}}
    kube.create(
        {
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeature",
            "metadata": metadata,
            "spec": spec,
        }
    )
    labels = kube.wait_for("n", {"example.com/card": "yes", ASW: "leaf"})
    eventually(lambda: not master.ask("status")["master"]["brokenRules"])
    assert (
        master.ask("facts", "acme.card", "--node=n")["attributes"] == spec["features"]["attributes"]
    )
    assert master.explain("n", "asw-id")["value"] == "leaf"
    assert "overrides '99' from features.d" in master.explain("n", "gpu.count")["note"]

    taint = {"key": "example.com/t", "effect": "NoSchedule"}
    view = master.ask(
        "labels", "--node=n", "--rules", file(rule_manifest("t", {"name": "t", "taints": [taint]}))
    )
    assert (view["labels"], view["taints"], view["problems"]) == (labels, [taint], [])
    stable = master.ask("labels", "--node=n", "--stable")["labels"]
    versions = set(filter(is_a_version, labels))
    assert labels.keys() - stable.keys() == {ASW, F + "gpu-health", *versions}
    assert (
        "matched   r/r" in cli("labels", "--node=n", "--explain", "--master", master.query).stdout
    )

    master.report("n", without_nvml(facts_of("t4")))
    assert "not known now" in master.explain("n", "gpu.product")["note"]
    assert "holds no change of nonsense" in refused("approve", "nonsense", cluster.kubeconfig)
    both = os.pathsep.join(map(str, (file("", "empty"), kube.plane.kubeconfig)))
    assert "Would approve" in cli("approve", "--dry-run", env={"KUBECONFIG": both}).stdout
