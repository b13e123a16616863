"""How a company's values combine with the chart's own, with each other, and with older charts."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from nodefacts_core.kube.syntax import QUARANTINE_TAINT, STATUS_TAINT_NS
from nodefacts_fakes.cluster.control_plane import ControlPlane
from tests.deploy.rendering import (
    ALL_WORKLOADS,
    SWITCHED_ON,
    WORKLOADS,
    container_in,
    node_affinity,
    pod_in,
    render,
    run_helm,
    template,
    term,
)
from tests.support.common import ROOT, F, eventually
from tests.support.kube import CHART, LEASES, NAMESPACE, Kube
from tests.support.prometheus import program
from tests.support.release import FIRST_RELEASE, LAST_RELEASE

(MASTER,), (AGENT, GPU_AGENT), (PLACER,), _ = WORKLOADS.values()
DIGEST = "sha256:" + "ab" * 32
EVERY_OBJECT = SWITCHED_ON | {
    "openshift": True,
    "editWarning.enabled": True,
    "networkPolicy.enabled": True,
    "gpuConfig.configMap": "slices",
    "gpuConfig.namespace": "gpu-operator",
    "topology.files.map": "nodes:",
    **{f"{section}.networkPolicy.egress": [{"ports": [{"port": 443}]}] for section in WORKLOADS},
}
LLDP = {"topology.lldp": True}
POLICED = {"networkPolicy.enabled": True}
REFUSED = {
    "commonLabels has app.kubernetes.io/name": {"commonLabels": {"app.kubernetes.io/name": "a"}},
    "agent.labels has app.kubernetes.io/component": {
        "agent.labels": {"app.kubernetes.io/component": "a"}
    },
    "has a digest already": {"image.tag": f"v1@{DIGEST}", "image.digest": DIGEST},
    "gpuSecurityContext.privileged must be true": {"agent.gpuSecurityContext.privileged": False},
    "gpuSecurityContext.runAsUser must be 0": {"agent.gpuSecurityContext.runAsUser": 1000},
    "runAsNonRoot must be false": {"agent.gpuSecurityContext.runAsNonRoot": True},
    "master has runAsUser 0": {"master.podSecurityContext.runAsUser": 0},
    "drops NET_RAW": LLDP | {"agent.securityContext.capabilities.drop": ["NET_RAW"]},
    "agent.affinity has an empty term": {"agent.affinity": node_affinity({})},
    "minAvailable or maxUnavailable, not both": {
        "master.podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 0}
    },
    "no effect with the type OnDelete": {
        "agent.updateStrategy": {"type": "OnDelete", "rollingUpdate": {"maxUnavailable": 1}}
    },
    "cannot surge": {"agent.updateStrategy.rollingUpdate.maxSurge": 1},
    "master.port is 8080, which master.grpcPort takes": {"master.port": 8080},
    "placer.port is 10250, which the kubelet takes": {"placer.hostNetwork": True},
    "placer.healthPort is 8081, which master.port takes": {
        "master.hostNetwork": True,
        "placer.hostNetwork": True,
        "placer.port": 9443,
    },
    "master.queryPort is 8082, which agent.healthPort takes": LLDP
    | {"master.hostNetwork": True, "agent.healthPort": 8082},
    "set networkPolicy.nodeCIDRs": POLICED | {"agent.hostNetwork": True},
    "turn off master.hostNetwork or networkPolicy.enabled": POLICED | {"master.hostNetwork": True},
    "remove prune.networkPolicy.egress": POLICED
    | {"prune.hostNetwork": True, "prune.networkPolicy.egress": [{}]},
    "needs master.dnsConfig.nameservers": {"master.dnsPolicy": "None"},
    "master.extraArgs has --http": {"master.extraArgs": ["--http=:9000"]},
    "extraEnvs has the name NODEFACTS_ROOT": {"agent.extraEnvs": [{"name": "NODEFACTS_ROOT"}]},
    "extraVolumes has the name config": {"master.extraVolumes": [{"name": "config"}]},
    "extraVolumeMounts has the mountPath /host": {
        "agent.extraVolumeMounts": [{"name": "a", "mountPath": "/host"}]
    },
    "needs placer.tls.existingSecret": {"placer.tls.injectorAnnotations": {"a": "b"}},
}


@pytest.mark.parametrize("message", REFUSED)
def test_values_that_make_no_sense_together_are_refused(message):
    result = template(SWITCHED_ON | REFUSED[message])
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ({"registry": "r.example", "tag": "v1"}, "r.example/nodefacts:v1"),
        ({"registry": "r.example/hub/", "repository": "a/b", "tag": "v1"}, "r.example/hub/a/b:v1"),
        ({"registry": "r:5000", "repository": "old:5000/a/b", "tag": "v1"}, "r:5000/a/b:v1"),
        ({"registry": "r.example", "repository": "a.b", "tag": "v1"}, "r.example/a.b:v1"),
        ({"digest": DIGEST}, f"localhost/nodefacts@{DIGEST}"),
        ({"digest": DIGEST, "tag": "v1"}, f"localhost/nodefacts:v1@{DIGEST}"),
        ({"tag": f"v1@{DIGEST}"}, f"localhost/nodefacts:v1@{DIGEST}"),
    ],
)
def test_the_parts_of_an_images_name(image, expected):
    assert container_in(render({"image": image})[MASTER])["image"] == expected


def test_an_affinity_narrows_both_agents_and_the_masters_scope(cluster, kube, file):
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["named"]}]}
    objects = render({"agent.affinity": node_affinity(term("pool", "a"), by_name)})
    sets = [objects[AGENT], objects[GPU_AGENT]]
    for one in sets:
        kube.create(one)
        cluster.stack.callback(kube.delete, f"{kube.path_of(one)}/{one['metadata']['name']}")
    gpu = {F + "gpu-pci": "true"}
    nodes = {
        "plain": {"pool": "a"},
        "gpu": {"pool": "a"} | gpu,
        "named": gpu,
        "fargate": {"pool": "a", "eks.amazonaws.com/compute-type": "fargate"},
        "other": {"pool": "b"},
        "other-gpu": {"pool": "b"} | gpu,
    }
    for name, labels in nodes.items():
        kube.add_node(name, {"kubernetes.io/os": "linux"} | labels)
    views = cluster.cli_json("why", "-f", file(yaml.safe_dump_all(sets)))["workloads"]
    assert {view["workload"]: view["matching"] for view in views} == {
        "daemonset/nodefacts-agent": ["plain"],
        "daemonset/nodefacts-gpu-agent": ["gpu", "named"],
    }
    master = cluster.master()
    eventually(lambda: sorted(master.status()) == ["gpu", "named", "plain"], master.status)


def test_the_master_expects_no_agent_under_a_taint_that_agents_do_not_tolerate(cluster, kube):
    agents = render({"agent.tolerations": [{"key": "example.com/gpu", "operator": "Exists"}]})[
        AGENT
    ]
    kube.create(agents)
    cluster.stack.callback(kube.delete, f"{kube.path_of(agents)}/nodefacts-agent")
    keys = {
        "tolerated": "example.com/gpu",
        "reserved": "example.com/database",
        "ill": "node.kubernetes.io/not-ready",
    }
    for name, key in keys.items():
        kube.add_node(name, taints=[{"key": key, "effect": "NoSchedule"}])
    by_a_rule = [{"key": "example.com/gpu-lost", "effect": "NoSchedule"}]
    kube.add_node("labelled", {F + "gpu-health": "degraded"}, taints=by_a_rule)
    master = cluster.master()
    eventually(lambda: sorted(master.status()) == ["ill", "labelled", "tolerated"], master.status)


def test_a_master_on_the_hosts_network_names_its_pod_in_the_lease(cluster, kube):
    (variable,) = container_in(render({"master.hostNetwork": True})[MASTER])["env"]
    assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    cluster.master("--leader-elect", env={variable["name"]: "the-pod"})
    lease = eventually(lambda: kube.get(f"{LEASES}/nodefacts-master"))
    assert lease["spec"]["holderIdentity"].startswith("the-pod_")


def test_an_agent_with_few_tolerations_still_runs_under_our_own_taints():
    objects = render({"agent.tolerations": [], "config.startupTaint": "example.com/starting"})
    for name in (AGENT, GPU_AGENT):
        assert {one["key"] for one in pod_in(objects[name])["tolerations"]} == {
            "example.com/starting",
            f"{STATUS_TAINT_NS}/hardware-fault",
            QUARANTINE_TAINT,
        }


def test_the_placer_runs_where_the_master_may_unless_it_is_told_otherwise():
    nodes = node_affinity(term("pool", "system"))
    apart = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    masters = {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "a"}], "affinity": nodes | apart}
    placer = pod_in(render(SWITCHED_ON | {"master": masters})[PLACER])
    assert (placer["nodeSelector"]["a"], placer["tolerations"]) == ("b", [{"key": "a"}])
    assert (placer["affinity"], placer["priorityClassName"]) == (nodes, "system-cluster-critical")
    own = {"master.priorityClassName": "", "placer.priorityClassName": "system-cluster-critical"}
    quota = render(SWITCHED_ON | own)["ResourceQuota/nodefacts-critical-pods"]
    assert "system-cluster-critical" in str(quota["spec"])


def test_a_restricted_context_takes_nothing_that_an_agent_needs():
    objects = render(
        LLDP
        | {
            "agent.podSecurityContext": {"runAsNonRoot": True, "runAsUser": 1000},
            "agent.securityContext": {"privileged": False, "capabilities": {"add": ["CHOWN"]}},
        }
    )
    assert container_in(objects[GPU_AGENT])["securityContext"] == {
        "privileged": True,
        "runAsUser": 0,
        "runAsNonRoot": False,
        "readOnlyRootFilesystem": True,
    }
    # The container names no user, so the pod's counts.
    assert container_in(objects[AGENT])["securityContext"] == {
        "privileged": False,
        "runAsGroup": 65532,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "NET_RAW"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def test_false_and_zero_replace_a_default_and_null_does_not():
    rights = {"runAsNonRoot": False, "runAsUser": 0, "readOnlyRootFilesystem": False}
    timings = {"periodSeconds": None, "initialDelaySeconds": 0}
    values = {"master.securityContext": rights, "master.livenessProbe": timings}
    master = container_in(render(values)[MASTER])
    assert rights.items() <= master["securityContext"].items()
    probe = master["livenessProbe"]
    assert (probe["periodSeconds"], probe["initialDelaySeconds"]) == (60, 0)


def test_a_master_on_the_hosts_network_claims_its_ports_and_keeps_its_service():
    objects = render({"master.hostNetwork": True, "master.grpcPort": 9002})
    ports = {one["name"]: one["containerPort"] for one in container_in(objects[MASTER])["ports"]}
    assert ports == {"grpc": 9002, "http": 8081, "query": 8082}
    assert objects[MASTER]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    usual = render({})
    for name in ("Service/nodefacts-master", AGENT):
        assert objects[name] == usual[name]


def test_an_egress_policy_leaves_the_agents_their_master_and_outlasts_the_release_for_prune():
    objects = render(EVERY_OBJECT)
    to_master = {"podSelector": objects[MASTER]["spec"]["selector"]}
    for name in ("agent", "gpu-agent"):
        rules = objects[f"NetworkPolicy/nodefacts-{name}"]["spec"]["egress"]
        assert {"ports": [{"port": "grpc"}], "to": [to_master]} in rules
    hook = objects["NetworkPolicy/nodefacts-prune"]["metadata"]["annotations"]
    assert hook["helm.sh/hook"] == "post-delete"


def test_common_labels_reach_every_object_and_no_selector():
    plain = render(EVERY_OBJECT)
    labelled = render(EVERY_OBJECT | {"commonLabels": {"team": "007"}})
    for name, one in labelled.items():
        assert one["metadata"]["labels"]["team"] == "007"
        if name in ALL_WORKLOADS:
            assert one["spec"]["template"]["metadata"]["labels"].pop("team") == "007"
        assert one.get("spec") == plain[name].get("spec")


def test_the_override_reaches_every_use_of_the_namespace():
    """The name is one that YAML would read as a number."""
    overridden = render(EVERY_OBJECT | {"namespaceOverride": "123"}, namespace="release")
    assert overridden == render(EVERY_OBJECT, namespace="123")
    assert overridden[MASTER]["metadata"]["namespace"] == "123"


def test_without_rbac_only_the_roles_and_bindings_are_missing():
    whole = render(EVERY_OBJECT)
    rest = {name: one for name, one in whole.items() if not one["apiVersion"].startswith("rbac.")}
    assert render(EVERY_OBJECT | {"rbac.create": False}) == rest != whole


@pytest.mark.parametrize("condition", [{"condition": "nodefacts.enabled"}, {}], ids=str)
def test_an_umbrella_chart_turns_it_on_and_off(tmp_path, condition):
    shutil.copytree(CHART, tmp_path / "charts/nodefacts")
    dependency = {"name": "nodefacts", "version": "*"} | condition
    about = {"apiVersion": "v2", "name": "all", "version": "9.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(about))
    values = {f"nodefacts.{path}": value for path, value in EVERY_OBJECT.items()}
    values["global.forOtherCharts"] = 1
    assert render(values | {"nodefacts.enabled": True}, chart=tmp_path) == render(EVERY_OBJECT)
    assert render(values | {"nodefacts.enabled": False}, chart=tmp_path) == {}


def test_the_placers_alerts():
    cases = ROOT / "tests/deploy/placer_alert_cases.yaml"
    command = [program("promtool"), "test", "rules", cases]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

    def alerts(values):
        return set(re.findall(r"Nodefacts\w+", str(render(values)["PrometheusRule/nodefacts"])))

    added = alerts(SWITCHED_ON) - alerts({"alerts.enabled": True})
    assert added == set(re.findall(r"Nodefacts\w+", cases.read_text()))


def released_chart(release, tmp_path):
    path = CHART.relative_to(ROOT)
    archive = subprocess.run(["git", "-C", ROOT, "archive", release, path], capture_output=True)
    if archive.returncode:
        pytest.skip(f"the git history of this checkout does not have the release {release}")
    subprocess.run(["tar", "-xC", tmp_path], input=archive.stdout, check=True)
    return tmp_path / path


@pytest.mark.parametrize("release", [FIRST_RELEASE, LAST_RELEASE])
def test_a_value_that_an_older_chart_lacks_has_its_default(release, tmp_path):
    """--reuse-values puts the older chart's values.yaml in the place of this one's."""
    reused = shutil.copytree(CHART, tmp_path / "reused")
    shutil.copy(released_chart(release, tmp_path) / "values.yaml", reused)
    for values in ({}, EVERY_OBJECT):
        assert render(values, chart=reused) == render(values)


def documented_crd_upgrades():
    page = (ROOT / "docs/chart.md").read_text().replace("\\\n", " ")
    return [
        shlex.split(one) for one in re.findall(r"^kubectl (apply --server-side .*)", page, re.M)
    ]


@pytest.mark.parametrize("major", [3, 4])
def test_an_upgrade_from_the_release_with_its_values_and_its_crds(tmp_path, major):
    released = released_chart(LAST_RELEASE, tmp_path)
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane") as plane:
        kube = Kube(plane)
        where = ("--namespace", NAMESPACE)
        older = ("--create-namespace", "--set=placer.enabled=true,master.nodeSelector.pool=a")
        run_helm(major, kube, "install", "nodefacts", released, *where, *older)
        newer = ("--reuse-values", "--set=commonLabels.team=a,placer.tls.existingSecret=issued")
        run_helm(major, kube, "upgrade", "nodefacts", CHART, *where, *newer)
        placer = kube.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/nodefacts-placer")
        assert placer["metadata"]["labels"]["team"] == pod_in(placer)["nodeSelector"]["pool"] == "a"
        assert "--tls-secret=issued" in container_in(placer)["args"]

        # An edit stands for an older schema, which only the documented commands put right.
        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        shipped = [one["metadata"]["name"] for one in kube.items(crds)]
        others = [name for name in shipped if name != "hardwarefaults.nodefacts.io"]
        assert (len(shipped), len(others)) == (6, 5)
        path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
        edit = json.dumps([{"op": "replace", "path": path, "value": {"type": "object"}}])
        kube.kubectl("patch", "crd", *others, "--type=json", "-p", edit)

        def outdated():
            found = kube.items(crds)
            schemas = {
                one["metadata"]["name"]: one["spec"]["versions"][0]["schema"] for one in found
            }
            return [
                name
                for name, schema in schemas.items()
                if schema["openAPIV3Schema"]["properties"]["spec"] == {"type": "object"}
            ]

        run_helm(major, kube, "upgrade", "nodefacts", CHART, *where, "--reuse-values")
        assert outdated() == others
        for command in documented_crd_upgrades():
            kube.kubectl(*command, cwd=ROOT)
        assert outdated() == []
