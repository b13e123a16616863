"""The image and the chart under a real kubelet: `make test-node`. The tests run in order."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from nodefacts_core.numa.fingerprint import PodId, fingerprint_of
from nodefacts_core.numa.objects import PATH
from nodefacts_core.version import VERSION
from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.control_plane import ControlPlane
from tests.node.guest import API_SERVER, NODE, Guest
from tests.node.images import BUSYBOX, IMAGE, REPOSITORY, run
from tests.support.common import F, cli_json, eventually, under
from tests.support.installed import Deployment, installed_from
from tests.support.kube import FAULTS, NAMESPACE, NODES, Kube, Watch
from tests.support.recorded import MOCK, needs_mock

pytestmark = pytest.mark.timeout(3600)

OURS = f"/api/v1/namespaces/{NAMESPACE}"
# The package that deploys itself is installed from a `wheel` or from `git`.
PACKAGE = os.environ.get("INSTALL_FROM", "wheel")
HOT_PLUGGED = F + "pci-8086.present"
# Emulated, everything takes some twenty times as long. With a poll of an hour, only udev can
# bring news in time.
SETTINGS = (
    "config.core.sleepInterval=1h",
    "config.leaderElection.leaseDuration=90s,config.leaderElection.renewDeadline=60s",
)


class Node:
    def __init__(self, plane, guest, deployment):
        self.kube, self.guest, self.deployment = Kube(plane), guest, deployment
        self.kubeconfig = f"--kubeconfig={plane.kubeconfig}"

    def until(self, condition):
        def checked():
            self.guest.process.check()
            return condition()

        return eventually(checked, self.describe, timeout=900)

    def describe(self):
        pods = self.kube.kubectl("describe", "pods", "-A").stdout
        return f"{pods}\nsee {self.guest.process.log}"

    def helm(self, *arguments):
        helm = (binary("helm"), self.kubeconfig, f"--namespace={NAMESPACE}")
        run(*helm, *arguments, cwd=self.deployment.folder)

    def install(self, *settings, verb="install"):
        """Runs the command that `nodefacts chart` has printed."""
        _, *arguments = self.deployment.arguments_of("helm install")
        flags = (f"--set={setting}" for setting in (*SETTINGS, *settings))
        self.helm(verb, *arguments, *flags)

    def ready(self, component):
        pods = self.kube.items(f"{OURS}/pods?labelSelector=app.kubernetes.io/component={component}")
        return [
            pod
            for pod in pods
            if any(c["ready"] for c in pod["status"].get("containerStatuses", ()))
            and not pod["metadata"].get("deletionTimestamp")
        ]

    def on_host(self, name, script, privileged=False):
        self.start_on_host(name, script, privileged)
        path = f"/api/v1/namespaces/default/pods/{name}"
        self.until(lambda: self.kube.get(path)["status"]["phase"] == "Succeeded")

    def start_on_host(self, name, script, privileged=False, **instead):
        """Starts a script in the guest, with its root at /host. The rest changes its container."""
        container = {
            "name": name,
            "image": BUSYBOX,
            "command": ["/busybox", "sh", "-ec", script],
            "volumeMounts": [{"name": "host", "mountPath": "/host"}],
            "securityContext": {"privileged": privileged},
        }
        spec = {
            "nodeName": NODE,
            "restartPolicy": "Never",
            "containers": [container | instead],
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
        }
        self.kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        )

    def labels(self):
        return self.kube.labels(NODE)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    missing = [
        p for p in ("debootstrap", "buildah", "qemu-system-x86_64", "mke2fs") if not shutil.which(p)
    ]
    if missing or os.geteuid():
        pytest.fail(f"this needs root{''.join(f', {name}' for name in missing)}", pytrace=False)
    folder = tmp_path_factory.mktemp("node")
    flags = ["--kubelet-preferred-address-types=Hostname"]
    with ControlPlane(folder / "plane", [API_SERVER, "10.96.0.1"], flags) as plane:
        plane.start_scheduler()
        plane.start_controllers("endpointslice-controller", "resourcequota-controller")
        deployment = Deployment(installed_from(PACKAGE, folder), folder / "empty", REPOSITORY)
        guest = Guest(plane, folder, deployment)
        try:
            yield _installed(Node(plane, guest, deployment))
        finally:
            guest.process.kill()
            (folder / "disk").unlink()


def _installed(node):
    kube = node.kube
    kube.create(
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {
                "name": "kubernetes",
                "labels": {"kubernetes.io/service-name": "kubernetes"},
            },
            "addressType": "IPv4",
            "endpoints": [{"addresses": [API_SERVER]}],
            "ports": [{"name": "https", "port": 443}],
        }
    )
    node.until(lambda: kube.node(NODE) and "kubelet is posting ready" in str(kube.node(NODE)))
    kube.patch(f"{NODES}/{NODE}", {"spec": {"taints": None}})
    node.install()
    return node


def test_the_real_pods_label_the_node(node):
    node.until(lambda: len(node.ready("master")) == 2 and node.ready("agent"))
    node.until(lambda: F + "kernel-version.full" in node.labels())
    labels = node.labels()
    assert labels[F + "kernel-version.full"] == node.guest.kernel
    assert labels[F + "system-os_release.ID"] == "debian"
    assert labels[F + "kernel-config.NO_HZ_FULL"] == "true"  # From /boot.
    assert labels[F + "pci-1af4.present"] == labels[F + "cpu-cpuid.AESNI"] == "true"
    assert "--insecure" not in str(node.kube.items(f"{OURS}/pods"))


def test_status_and_explain_go_through_the_port_forward(node):
    (line,) = cli_json("status", node.kubeconfig)["nodes"]
    assert (line["connected"], line["unknown"], line["problems"]) == (True, {}, [])
    assert line["agentVersion"] == VERSION
    (entry,) = cli_json("explain", NODE, "pci-1af4.present", node.kubeconfig)["entries"]
    assert (entry["owner"], entry["origin"]) == ("nodefacts", "pci.device: 1 device of class 0200")
    facts = cli_json("facts", f"--node={NODE}", node.kubeconfig)
    assert len(facts["attributes"]["kernel.config"]["elements"]) > 1000


def test_a_hot_plugged_device_comes_and_goes_through_udev(node):
    assert HOT_PLUGGED not in node.labels()
    started = time.monotonic()
    node.guest.command("device_add", driver="e1000", id="card", romfile="")
    node.until(lambda: HOT_PLUGGED in node.labels())
    print(f"the label came {time.monotonic() - started:.1f}s after the device")
    node.guest.command("device_del", id="card")
    node.until(lambda: HOT_PLUGGED not in node.labels())


def test_a_feature_file_in_a_new_folder_is_seen(node):
    folder = "/host/etc/kubernetes/node-feature-discovery/features.d"
    node.on_host("site", f"/busybox mkdir -p {folder}; echo rack=7 > {folder}/site")
    node.until(lambda: node.labels().get(F + "rack") == "7")


def test_the_numa_zones_follow_the_real_kubelet(node):
    def stored():
        return node.kube.get(f"{PATH}/{NODE}") or {"zones": [], "attributes": []}

    def cpus():
        amounts = (one for zone in stored()["zones"] for one in zone["resources"])
        return [(one["capacity"], one["allocatable"], one["available"]) for one in amounts]

    def is_current():
        """This is the test by which a scheduler trusts the object."""
        pods = (one for one in node.kube.items("/api/v1/pods") if one["spec"].get("nodeName"))
        running = [one["metadata"] for one in pods if one["status"]["phase"] == "Running"]
        expected = fingerprint_of(PodId(one["namespace"], one["name"]) for one in running)
        return {"name": "nodeTopologyPodsFingerprint", "value": expected} in stored()["attributes"]

    # The Guaranteed pod needs all of the one CPU that the kubelet has not reserved.
    no_requests = "master.resources.requests.cpu=0,agent.resources.requests.cpu=0"
    node.install("topologyUpdater.enable=true", no_requests, verb="upgrade")
    node.until(lambda: "100m" not in str([pod["spec"] for pod in node.kube.items(f"{OURS}/pods")]))
    node.until(lambda: cpus() == [("1", "0", "0"), ("1", "1", "1")])
    # The policy is in the kubelet's file, and the scope among its flags.
    assert stored()["topologyPolicies"] == ["BestEffortPodLevel"]
    guaranteed = {"limits": {"cpu": "1", "memory": "32Mi"}}
    node.start_on_host("pinned", "/busybox sleep 3000", resources=guaranteed)
    node.until(lambda: cpus() == [("1", "0", "0"), ("1", "1", "0")])
    node.until(is_current)
    node.kube.kubectl("delete", "pod", "pinned", "--grace-period=1")
    node.until(lambda: cpus() == [("1", "0", "0"), ("1", "1", "1")])
    node.until(is_current)


def test_an_upgrade_to_lldp_and_the_placer_loses_no_label(node):
    watch = Watch(node.kube)
    node.install(
        "topology.lldp=true,topology.lldpInterfaces={fabric*}",
        "config.topology.switchPattern=^(?P<pod>pod[0-9]+)-",
        "placer.enabled=true,placer.replicas=1",
        verb="upgrade",
    )
    wanted = {"alibabacloud.com/asw-id": "pod7-leaf3", "alibabacloud.com/point-of-delivery": "pod7"}
    node.until(lambda: under("alibabacloud.com/", node.labels()) == wanted)
    node.until(lambda: node.ready("placer"))
    hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/nodefacts-placer"
    node.until(lambda: node.kube.get(hooks)["webhooks"][0]["clientConfig"].get("caBundle"))
    assert watch.lost_labels() == set()
    watch.stop()


def test_the_privileged_agent_takes_over_where_there_is_a_gpu(node):
    # QEMU has no device with NVIDIA's vendor id, so the label that one would bring is set here.
    before = node.kube.label(NODE, {F + "gpu-pci": "true"})["metadata"]["labels"]
    node.until(lambda: node.ready("gpu-agent") and not node.ready("agent"))
    assert node.labels() == before


@needs_mock
def test_the_selftest_finds_the_hosts_driver_from_the_pod(node):
    (pod,) = node.ready("gpu-agent")
    in_pod = ("--namespace", NAMESPACE, "exec", pod["metadata"]["name"], "--")
    node.start_on_host("copier", "/busybox sleep 3000")
    copier = "/api/v1/namespaces/default/pods/copier"
    node.until(lambda: node.kube.get(copier)["status"]["phase"] == "Running")
    for name, folder in (("nvidia-smi", "usr/bin"), ("libnvidia-ml.so.1", "usr/lib64")):
        place = f"/host/var/lib/nvidia/{folder}"
        script = f"/busybox mkdir -p {place}; /busybox dd of={place}/{name}; "
        script += f"/busybox chmod 755 {place}/{name}"
        with (MOCK / name).open("rb") as file:
            node.kube.kubectl(
                "exec", "-i", "copier", "--", "/busybox", "sh", "-ec", script, stdin=file
            )
    view = json.loads(node.kube.kubectl(*in_pod, "nodefacts", "selftest", "-ojson").stdout)
    agreeing = {one["field"] for one in view["fields"] if one["result"] == "agrees"}
    assert {"name", "memory_mib", "compute_capability"} <= agreeing
    node.on_host("remover", "/busybox rm -r /host/var/lib/nvidia")
    node.until(lambda: F + "gpu-health" not in node.labels())


def kernel_says(message):
    # The kernel begins its own complaint with the name of a device that it cannot mount.
    return f"! /busybox mount -t ext4 'NVRM: Xid (PCI:0000:00:1e): {message}' /host/mnt"


def test_pods_get_devices_from_a_plugin(node):
    # The ids are PCI addresses, as those of AMD's plugin are.
    devices = {"victim": "0000:00:1e.0", "neighbour": "0000:00:1c.0"}
    plugin = Path(__file__).with_name("device_plugin.py").read_text()
    offers = [f"example.com/{pod}={address}" for pod, address in devices.items()]
    command = ["/opt/nodefacts/bin/python", "-c", plugin, *offers]
    root = {"privileged": True, "runAsUser": 0}
    node.start_on_host("plugin", "", image=IMAGE, command=command, securityContext=root)
    for pod in devices:
        resource, path = f"example.com/{pod}", f"/api/v1/namespaces/default/pods/{pod}"
        node.until(
            lambda name=resource: node.kube.node(NODE)["status"]["allocatable"].get(name) == "1"
        )
        node.start_on_host(pod, "/busybox sleep 3000", resources={"limits": {resource: "1"}})
        node.until(lambda path=path: node.kube.get(path)["status"]["phase"] == "Running")


def test_the_agent_believes_the_kernel_and_not_a_program_that_writes_to_its_log(node):
    forged = (
        "echo '<3>NVRM: Xid (PCI:0000:00:1d): 79, GPU has fallen off the bus.' > /host/dev/kmsg"
    )
    is_logged = "/busybox dmesg | /busybox grep -q 00:1d"
    node.on_host("xid", f"{forged}; {is_logged}; {kernel_says('119, Timeout')}", privileged=True)
    node.until(lambda: node.labels().get(F + "gpu-health") == "degraded")
    (line,) = cli_json("health", node.kubeconfig, status=1)["nodes"]
    faults = [(fault["device"], fault["detail"][:16]) for fault in line["faults"]]
    assert faults == [("0000:00:1e.0", "Xid 119: Timeout")]


def test_the_agents_pod_asks_the_real_kubelet_whose_job_that_was(node):
    def told():
        about = (one["involvedObject"] for one in node.kube.events("HardwareFault"))
        return [one["name"] for one in about if one["kind"] == "Pod"]

    node.until(
        lambda: (
            [one["status"].get("pods") for one in node.kube.items(FAULTS)] == [["default/victim"]]
        )
    )
    assert node.until(told) == ["victim"]


def test_a_reset_closes_the_fault_and_its_episode(node):
    recovery = "154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)"
    node.on_host("recovery", kernel_says(recovery), privileged=True)
    node.until(lambda: not {F + "gpu-health", F + "gpu-remedy"} & node.labels().keys())
    node.until(lambda: node.kube.items(FAULTS)[0]["status"].get("closedBecause") == "reset")


def test_uninstalling_keeps_the_labels_unless_asked(node):
    before = node.kube.label(NODE, {F + "gpu-pci": None})["metadata"]["labels"]
    node.helm("uninstall", "nodefacts")
    node.until(lambda: not node.kube.items(f"{OURS}/pods"))
    assert node.labels() == before
    node.install("pruneOnUninstall=true,master.replicas=1")
    node.helm("uninstall", "nodefacts", "--timeout=15m")
    assert under(F, node.labels()) == {}
    assert len(node.kube.items(FAULTS)) == 1
