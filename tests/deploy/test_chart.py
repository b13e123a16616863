"""The chart, as the API server takes it. Other tests run our processes under its roles."""

import json
import re
import subprocess

import pytest
import yaml

from nodefacts_core.kube.syntax import QUARANTINE_TAINT, STATUS_TAINT_NS
from nodefacts_fakes.cluster.binaries import binary
from tests.support.cluster import http_get
from tests.support.common import OURS, ROOT, F, N, cli, eventually
from tests.support.kube import CHART, NAMESPACE, NODES, chart

EVERYTHING = (
    "placer.enabled=true,editWarning.enabled=true,pruneOnUninstall=true,topology.lldp=true",
    "networkPolicy.enabled=true,networkPolicy.nodeCIDRs={10.0.0.0/8},topology.files.map=nodes:",
    "config.startupTaint=example.com/starting,configFiles.worker=core:,gpuConfig.files.a=flags:",
)


def named(name, kind, *settings):
    (found,) = (o for o in chart(*settings) if (o["kind"], o["metadata"]["name"]) == (kind, name))
    return found


def pod_of(name, *settings):
    kind = "DaemonSet" if name.endswith("agent") else "Deployment"
    return named(f"nodefacts-{name}", kind, *settings)["spec"]["template"]["spec"]


def test_the_api_server_accepts_the_chart_and_the_manifest(kube):
    for text in (
        yaml.safe_dump_all(chart(*EVERYTHING)),
        (ROOT / "deploy/nodefacts.yaml").read_text(),
    ):
        assert (
            "daemonset.apps/nodefacts-gpu-agent"
            in kube.kubectl("apply", "--dry-run=server", "-f-", input=text).stdout
        )


def test_every_container_has_flags_that_exist():
    for name in ("agent", "gpu-agent", "master", "placer"):
        (container,) = pod_of(name, *EVERYTHING)["containers"]
        known = cli(container["args"][0], "--help").stdout
        assert all(flag.partition("=")[0] in known for flag in container["args"])


@pytest.mark.parametrize("setting", ["master.replica=3", "master.replicas=many", "log.format=xml"])
def test_the_schema_refuses_a_slip(setting):
    result = subprocess.run(
        [binary("helm"), "template", CHART, "--set", setting], capture_output=True, text=True
    )
    assert "schema" in result.stderr


def may(kube, account, verb, resource):
    user = f"--as=system:serviceaccount:{NAMESPACE}:nodefacts-{account}"
    try:
        return (
            kube.kubectl("auth", "can-i", verb, resource, user, "-n", NAMESPACE).stdout == "yes\n"
        )
    except subprocess.CalledProcessError as error:
        if error.stdout != "no\n":
            raise
        return False


def test_only_the_master_may_write_nodes_and_the_agent_may_do_nothing(kube):
    assert [may(kube, who, "patch", "nodes") for who in ("master", "placer", "agent")] == [
        True,
        False,
        False,
    ]
    assert not may(kube, "master", "get", "secrets/other")
    subjects = [s["name"] for o in chart(*EVERYTHING) for s in o.get("subjects", ())]
    assert "nodefacts-agent" not in subjects
    rules = named("nodefacts-master", "ClusterRole", "master.dryRun=true")["rules"]
    assert not [rule for rule in rules if "patch" in rule["verbs"]]


def test_the_master_tolerates_the_taints_that_end_only_with_its_help():
    keys = {one["key"] for one in pod_of("master")["tolerations"]}
    assert keys >= {QUARANTINE_TAINT, f"{STATUS_TAINT_NS}/hardware-fault"}
    renamed = pod_of("master", "config.health.taintKey=example.com/broken")["tolerations"]
    assert "example.com/broken" in {one["key"] for one in renamed}


def test_agents_go_everywhere_with_one_read_only_mount():
    for pod in map(pod_of, ("agent", "gpu-agent")):
        assert pod["tolerations"] == [{"operator": "Exists"}]
        assert [v["hostPath"]["path"] for v in pod["volumes"] if "hostPath" in v] == ["/"]
        assert all(mount["readOnly"] for mount in pod["containers"][0]["volumeMounts"])
        assert not {"runtimeClassName", "hostNetwork", "hostPID"} & pod.keys()
    rights = pod_of("agent")["containers"][0]["securityContext"]
    assert (rights["runAsNonRoot"], rights["capabilities"]) == (True, {"drop": ["ALL"]})
    rights = pod_of("agent", *EVERYTHING)["containers"][0]["securityContext"]
    assert rights["capabilities"] == {"drop": ["ALL"], "add": ["NET_RAW"]}


def test_each_node_gets_exactly_one_agent(cluster, kube, file):
    taints = [{"key": "example.com/quarantine", "effect": "NoExecute"}]
    kube.add_node("plain", {"kubernetes.io/os": "linux"}, taints=taints)
    kube.add_node("gpu", {"kubernetes.io/os": "linux", F + "gpu-pci": "true"}, taints=taints)
    for vendor in ("amd", "habana"):
        kube.add_node(vendor, {"kubernetes.io/os": "linux", F + "accelerator.vendor": vendor})
    sets = file(yaml.safe_dump_all(o for o in chart() if o["kind"] == "DaemonSet"))
    views = cluster.cli_json("why", "-f", sets)["workloads"]
    assert {view["workload"]: view["matching"] for view in views} == {
        "daemonset/nodefacts-agent": ["habana", "plain"],
        "daemonset/nodefacts-gpu-agent": ["amd", "gpu"],
    }


def test_a_command_in_the_gpu_agents_pod_looks_where_the_agent_does():
    (agent,) = pod_of("gpu-agent", "agent.driverRoots={/opt/a,/opt/b}")["containers"]
    variables = {one["name"]: one.get("value") for one in agent["env"]}
    assert f"--root={variables['NODEFACTS_ROOT']}" in agent["args"]
    assert variables["NODEFACTS_DRIVER_ROOT"] == "/opt/a /opt/b"


def test_whoever_edits_our_label_is_warned(cluster, kube):
    cluster.without_guard()
    for found in chart("editWarning.enabled=true,editGuard.enabled=false"):
        if found["kind"].startswith("Validating"):
            kube.create(found)
            cluster.stack.callback(kube.delete, f"{kube.path_of(found)}/nodefacts-edit-warning")
    kube.add_node(
        "n", {N + "gpu.count": "8", F + "a": "1"}, {OURS + "feature-labels": f"a,{N}gpu.count"}
    )

    def warning(labels):
        answer = kube.request("PATCH", f"{NODES}/n?dryRun=All", {"metadata": {"labels": labels}})
        assert answer.status == 200
        return answer.headers.get("Warning", "")

    assert f"nodefacts explain n {F}a" in eventually(lambda: warning({F + "a": None}))
    assert "will put it back" in warning({N + "gpu.count": "1"})
    assert warning({"team": "ml"}) == ""


def test_the_alerts_and_the_dashboard_name_metrics_that_exist(cluster):
    rules = named("nodefacts", "PrometheusRule", "alerts.enabled=true")["spec"]
    served = http_get(cluster.master(tls=True).http, "/metrics")[1]
    files = named("nodefacts-dashboard", "ConfigMap", "dashboard.enabled=true")["data"]
    panels = json.loads(files["nodefacts.json"])["panels"]
    used = set(re.findall(r"nodefacts_\w+", f"{rules} {panels}"))
    assert len(used) > 5
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/monitoring.md").read_text())
    documented = set(re.findall(r"`(\w+)`", " ".join(rows))) - {"placer_faults"}
    assert len(documented) > 25
    used |= {f"nodefacts_{name}" for name in documented}
    assert used <= set(re.findall(r"# TYPE (\w+)", served))
    assert named("nodefacts-master", "ServiceMonitor", "serviceMonitor.enabled=true")
