"""Two teams' workloads, beside the real scheduler and controllers."""

from nodefacts_core.kube.kinds import KINDS
from tests.support.common import N, eventually

TEAM, OTHER = "vision", "speech"
GPU, PRODUCT = N + "gpu", N + "gpu.product"
A100, T4 = "NVIDIA-A100-SXM4-40GB", "Tesla-T4"


def asking(limits=None, selector=None, **more):
    """A pod's spec."""
    amounts = {name: str(amount) for name, amount in (limits or {}).items()}
    container = {"name": "c", "image": "c", "resources": {"limits": amounts}}
    return {"containers": [container], "nodeSelector": selector or {}, **more}


ON_THE_T4 = asking({GPU: 1}, {PRODUCT: T4})


def workload(kind, name, pod, namespace=TEAM, **spec):
    labels = {"app": name}
    if kind in ("Job", "CronJob"):
        pod = pod | {"restartPolicy": "Never"}
    template = {"template": {"metadata": {"labels": labels}, "spec": pod}}
    specs = {
        "Pod": pod,
        "Job": template,
        "CronJob": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": template}},
    }
    return {
        "apiVersion": KINDS[kind].api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": specs.get(kind, template | {"selector": {"matchLabels": labels}}) | spec,
    }


def pods_in(kube, name, namespace=TEAM):
    pods = kube.items(f"/api/v1/namespaces/{namespace}/pods?labelSelector=app%3D{name}")
    return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]


def is_refused(pod):
    conditions = pod["status"].get("conditions", ())
    return any(condition.get("reason") == "Unschedulable" for condition in conditions)


def _create(kube, found, has_settled):
    kube.create(found)
    meta, wanted = found["metadata"], found["spec"].get("replicas", 1)

    def settled():
        pods = pods_in(kube, meta["name"], meta["namespace"])
        return len(pods) == wanted and all(map(has_settled, pods)) and pods

    return eventually(settled, lambda: pods_in(kube, meta["name"], meta["namespace"]))


def run(kube, *arguments, **options):
    """Makes a workload, and returns its pods once all of them run."""
    return _create(
        kube, workload(*arguments, **options), lambda pod: pod["status"]["phase"] == "Running"
    )


def leave_pending(kube, *arguments, **options):
    """Makes a workload, and returns its pods once the scheduler has refused all of them."""
    return _create(kube, workload(*arguments, **options), is_refused)


def stranded(kube):
    """Gives the Events that tell of a stranding, by the workload that each is about."""
    events = kube.events("Stranded")
    return {"{kind}/{name}".format_map(one["involvedObject"]): one for one in events}


def told(kube, *names):
    """Until just these workloads are told. Returns their Events in the same order."""
    eventually(lambda: stranded(kube).keys() == set(names), lambda: list(stranded(kube)))
    return [stranded(kube)[name] for name in names]


def causes(view):
    """Gives the code of each workload in the output of `why -A`."""
    return {
        line["workload"]: cause["code"] for cause in view["causes"] for line in cause["workloads"]
    }
