"""A placer beside the real scheduler and Job controller, and gangs to give it."""

import copy
import signal
from collections import Counter
from contextlib import contextmanager

from nodefacts_core.placement.gangs import GANG_NAME, JOB_NAME
from nodefacts_fakes.cluster.processes import free_port
from tests.support.cluster import Daemon
from tests.support.common import eventually
from tests.support.kube import NAMESPACE, chart

API = "/apis/scheduling.koordinator.sh/v1alpha1"
PODS = "/api/v1/namespaces/default/pods"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
TOPOLOGIES = f"{API}/namespaces/default/jobnetworktopologies"
ASW, POD = "alibabacloud.com/asw-id", "alibabacloud.com/point-of-delivery"
# Two PoDs of two switches, with two nodes of one GPU under each.
TREE = {
    f"{pod}{asw}{n}": (f"asw-{pod}{asw}", f"pod-{pod}")
    for pod in "ab"
    for asw in "12"
    for n in "xy"
}
_PORT = free_port()


def start_placer(cluster, *flags, proxy=None):
    (hook,) = (o for o in chart("placer.enabled=true") if o["kind"].startswith("Mutating"))
    hook = copy.deepcopy(hook)
    # No Service leads to a process on loopback.
    hook["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{_PORT}/gate"}
    if not cluster.kube.get(f"{cluster.kube.path_of(hook)}/nodefacts-placer"):
        cluster.kube.create(hook)
    account = cluster.as_account("nodefacts-placer", proxy)
    arguments = ["placer", f"--listen=127.0.0.1:{_PORT}", "--register", f"--namespace={NAMESPACE}"]
    log = cluster.folder / f"placer-{len(cluster.processes)}.log"
    placer = cluster.track(Daemon([*arguments, account, *flags], log)).wait_until_ready()
    probe = {"metadata": {"name": "probe", "labels": {JOB_NAME: "x"}}, "spec": pod_spec()}
    eventually(
        lambda: b"schedulingGates" in cluster.kube.request("POST", f"{PODS}?dryRun=All", probe).data
    )
    return placer


def add_tree(cluster):
    for name, (asw, pod) in TREE.items():
        cluster.kube.add_node(name, {ASW: asw, POD: pod}, gpus=1)
    manifest = cluster.cli("topology", "--emit=koordinator").stdout
    cluster.kube.kubectl("apply", "-f-", input=manifest)


def pod_spec(**more):
    container = {"name": "c", "image": "c", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    return {"restartPolicy": "Never", "containers": [container], **more}


def gang(name, workers, pods=None, must="PoD", wait="999", **spec):
    """A JobNetworkTopology and its Job, which may not fail even once."""
    topology = {
        "apiVersion": API.removeprefix("/apis/"),
        "kind": "JobNetworkTopology",
        "metadata": {"name": name, "labels": {"network-topology-permit-wait-time": wait}},
        "spec": {
            "workerNum": workers,
            "topologyStrategy": [{"layer": f"{must}TopologyLayer", "strategy": "MustGather"}],
        },
    }
    template = {"metadata": {"labels": {JOB_NAME: name, GANG_NAME: name}}, "spec": pod_spec(**spec)}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"parallelism": pods or workers, "backoffLimit": 0, "template": template},
    }
    return topology, job


def submit(kube, *arguments, **options):
    for found in gang(*arguments, **options):
        kube.create(found)


def occupy(kube, *nodes):
    for node in nodes:
        kube.call(
            "POST", PODS, {"metadata": {"name": f"on-{node}"}, "spec": pod_spec(nodeName=node)}
        )


def pods_of(kube, job):
    pods = kube.items(f"{PODS}?labelSelector=job-name%3D{job}")
    return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]


def nodes_of(kube, job):
    return sorted(filter(None, (pod["spec"].get("nodeName") for pod in pods_of(kube, job))))


def bound(kube, job, count):
    def whole():
        return len(nodes := nodes_of(kube, job)) == count and nodes

    return eventually(whole, lambda: [pod["status"] for pod in pods_of(kube, job)])


def waiting(kube, job, count, *fragments):
    """Until all of a Job's pods are gated with a message that has these. Returns the pods."""

    def says(pod):
        conditions = str(pod["status"].get("conditions"))
        return pod["spec"].get("schedulingGates") and all(text in conditions for text in fragments)

    def all_say():
        return len(pods := pods_of(kube, job)) == count and all(map(says, pods)) and pods

    return eventually(all_say, lambda: [pod["status"] for pod in pods_of(kube, job)])


def remove(kube, job):
    kube.delete(f"{JOBS}/{job}")
    eventually(lambda: not kube.items(f"{PODS}?labelSelector=job-name%3D{job}"))


def records(kube, job):
    return kube.get(f"{TOPOLOGIES}/{job}").get("status", {}).get("gangs", {})


def phase(kube, job):
    return [record["phase"] for record in records(kube, job).values()]


def reasons(pods):
    return {pod["status"]["conditions"][0]["reason"] for pod in pods}


@contextmanager
def scheduler_outage(kube):
    scheduler = kube.plane.processes["kube-scheduler"].popen
    scheduler.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        scheduler.send_signal(signal.SIGCONT)


def assert_no_slot_is_given_twice(kube):
    pods = [pod for pod in kube.items(PODS) if not pod["metadata"].get("deletionTimestamp")]
    assert max(Counter(filter(None, (p["spec"].get("nodeName") for p in pods))).values()) == 1
