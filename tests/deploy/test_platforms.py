"""What GKE, OpenShift, GitOps tools and each Helm ask of the chart."""

import json
import re
import shlex

import pytest
import yaml

from nodefacts_fakes.cluster.control_plane import ControlPlane
from tests.deploy.rendering import run_helm
from tests.support.common import ROOT, F, N, eventually
from tests.support.kube import CHART, NAMESPACE, Kube, chart

OPENSHIFT = "security.openshift.io/v1"
CRITICAL = ["system-node-critical", "system-cluster-critical"]
SCOPE = {"scopeName": "PriorityClass", "operator": "In", "values": CRITICAL}
# GKE admits a pod of these classes only where a quota covers it.
AS_ON_GKE = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "ResourceQuota",
            "configuration": {
                "apiVersion": "apiserver.config.k8s.io/v1",
                "kind": "ResourceQuotaConfiguration",
                "limitedResources": [{"resource": "pods", "matchScopes": [SCOPE]}],
            },
        }
    ],
}


@pytest.fixture(scope="module")
def gke(tmp_path_factory):
    """With NFD's CRDs too, which another field manager has applied, and a node."""
    folder = tmp_path_factory.mktemp("gke")
    (folder / "admission.json").write_text(json.dumps(AS_ON_GKE))
    flags = [f"--admission-control-config-file={folder / 'admission.json'}"]
    with ControlPlane(folder, flags=flags) as plane:
        plane.start_controllers("resourcequota-controller")
        kube = Kube(plane)
        kube.add_node("n", {"kubernetes.io/os": "linux"})
        for path in (CHART / "crds").iterdir():
            crd = yaml.safe_load(path.read_text())
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "NFD's"
            kube.kubectl(
                "apply", "--server-side", "--field-manager=nfd", "-f-", input=json.dumps(crd)
            )
        yield kube


def documented_install(namespace):
    text = (ROOT / "docs/migrate.md").read_text().replace("\\\n", " ")
    command = re.search(r"^helm (install .*)", text, re.MULTILINE)[1]
    return shlex.split(command.replace(f"-n {NAMESPACE}", f"-n {namespace}"))


def pods_in(kube, namespace):
    return kube.items(f"/api/v1/namespaces/{namespace}/pods")


@pytest.mark.parametrize("major", [3, 4])
def test_the_documented_install_beside_nfds_crds_gets_its_pods_admitted(gke, major):
    namespace, crds = f"helm{major}", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

    def specs(group):
        return [crd["spec"] for crd in gke.items(crds) if crd["spec"]["group"] == group]

    before = specs("nfd.k8s-sigs.io")
    run_helm(major, gke, *documented_install(namespace))
    try:
        eventually(lambda: len(pods_in(gke, namespace)) == 3)
        assert {pod["spec"]["priorityClassName"] for pod in pods_in(gke, namespace)} == {*CRITICAL}
        upgrade = ("upgrade", "nodefacts", CHART, "-n", namespace, "--reuse-values")
        run_helm(major, gke, *upgrade, "--set=master.dryRun=false")
    finally:
        run_helm(major, gke, "uninstall", "nodefacts", "-n", namespace)
    assert specs("nfd.k8s-sigs.io") == before != []
    # The ledger outlasts an uninstall, and does not stop the next install in another namespace.
    assert len(specs("nodefacts.io")) == 1


def test_without_the_quota_gke_admits_no_pod(gke):
    run_helm(4, gke, *documented_install("bare"), "--set=resourceQuota.enabled=false")
    try:
        eventually(lambda: "insufficient quota" in str(gke.events("FailedCreate")))
        assert not pods_in(gke, "bare")
    finally:
        run_helm(4, gke, "uninstall", "nodefacts", "-n", "bare")


def pods(*settings, **options):
    objects = chart("placer.enabled=true,pruneOnUninstall=true", *settings, **options)
    return {
        one["metadata"]["name"].removeprefix("nodefacts-"): one["spec"]["template"]["spec"]
        for one in objects
        if one["kind"] in ("Deployment", "DaemonSet", "Job")
    }


def test_the_webhook_is_on_a_port_that_a_private_gke_control_plane_reaches():
    (container,) = pods()["placer"]["containers"]
    assert "--listen=:10250" in container["args"]
    assert {"name": "webhook", "containerPort": 10250} in container["ports"]


@pytest.mark.parametrize(("settings", "api"), [((), OPENSHIFT), (("openshift=true",), None)])
def test_openshift_grants_the_agents_an_scc_and_chooses_the_others_users(settings, api):
    assert "securitycontextconstraints" not in str(chart())
    (role,) = (one for one in chart(*settings, api=api) if "securitycontextconstraints" in str(one))
    assert (role["metadata"]["name"], role["rules"][0]["verbs"]) == ("nodefacts-agent", ["use"])
    fixed = {name for name, pod in pods(*settings, api=api).items() if "runAsUser" in str(pod)}
    assert fixed == {"agent", "gpu-agent"}


def test_the_user_can_be_left_out_anywhere():
    assert "runAsUser" in str(pods()["master"])
    assert "runAsUser" not in str(pods("fixedUser=false")["master"])


def test_a_switch_keeps_our_crds_from_replacing_koordinators():
    def crds(*settings):
        objects = chart("placer.enabled=true", *settings)
        return {one["spec"]["group"] for one in objects if one["kind"].startswith("Custom")}

    assert len(crds()) > 1
    assert crds("placer.installCRDs=false") == {"nfd.k8s-sigs.io", "nodefacts.io"}


def test_only_the_gpu_agent_needs_a_shared_mount():
    def propagating(*settings):
        return [name for name, pod in pods(*settings).items() if "HostToContainer" in str(pod)]

    assert propagating() == ["gpu-agent"]
    assert propagating("agent.gpuMountPropagation=None") == []


def test_agents_learn_the_masters_address_without_dns():
    linked = {name for name, pod in pods().items() if pod["enableServiceLinks"]}
    assert linked == {"agent", "gpu-agent"}


def test_leaving_the_dry_run_replaces_no_agent():
    dry, real = pods("master.dryRun=true"), pods()
    assert (dry["agent"], dry["gpu-agent"]) == (real["agent"], real["gpu-agent"])
    for label in (N + "gpu.product", F + "gpu-pci"):
        assert label in str(real["gpu-agent"]["affinity"])
