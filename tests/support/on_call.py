"""A watched node that has a kubelet and pods, and the ledger as the API server has it."""

import yaml

from nodefacts_core.facts.model import ABSENT, Feature, ok
from tests.support.common import eventually
from tests.support.health import xid
from tests.support.kube import FAULTS
from tests.support.kubelet import USUAL_ROOT, Kubelet, from_plugin
from tests.support.watched import Watched
from tests.support.wire import facts_of, instances

TEAM = "team"
PODS = f"/api/v1/namespaces/{TEAM}/pods"
EVENTS = f"/api/v1/namespaces/{TEAM}/events"
OFF_THE_BUS = xid(79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")


def t4(boot, *codes, text="something happened"):
    """The facts of one boot of a T4, whose kernel has logged these Xids."""
    line = {"kind": "xid", "device": "0000:10:00.0", "boot": str(boot), "text": text}
    lines = [
        line | {"code": str(code), "first": str(n), "last": str(n)} for n, code in enumerate(codes)
    ]
    booted = ok(Feature(attributes={"id": str(boot)}))
    return facts_of("t4", health_boot=booted, health_log=instances(*lines) if lines else ABSENT)


def episodes(kube, **spec):
    """The oldest comes first."""
    found = [one for one in kube.items(FAULTS) if spec.items() <= one["spec"].items()]
    return sorted(found, key=lambda one: (one["spec"]["openedAt"], "closedAt" not in one["status"]))


def endings(kube, **spec):
    return [one["status"].get("closedBecause", "open") for one in episodes(kube, **spec)]


def ledger_shows(kube, *wanted, **spec):
    eventually(lambda: sorted(endings(kube, **spec)) == sorted(wanted), lambda: episodes(kube))
    return episodes(kube, **spec)


def told(kube):
    """Returns the Events in the team's namespace, as each pod's reasons."""
    found = {}
    for event in kube.items(EVENTS):
        found.setdefault(event["involvedObject"]["name"], []).append(event["reason"])
    return {pod: sorted(reasons) for pod, reasons in found.items()}


class Busy(Watched):
    def __init__(self, cluster, master, machine, kubelet_root=USUAL_ROOT):
        if kubelet_root:
            self.kubelet = Kubelet(machine.root, kubelet_root)
            cluster.stack.callback(self.kubelet.close)
        super().__init__(cluster, master, machine)

    def gpu(self, index=3):
        return yaml.safe_load((self.root / "gpus.yaml").read_text())["nvml"]["devices"][index]

    def run(self, name, container, on=None, **status):
        """The container is a GPU's index, or what the kubelet lists."""
        if isinstance(container, int):
            container = from_plugin(self.gpu(container)["uuid"])
        spec = {"nodeName": on or self.name, "containers": [{"name": "main", "image": "i"}]}
        pod = self.kube.call("POST", PODS, {"metadata": {"name": name}, "spec": spec})
        self.kube.patch(f"{PODS}/{name}/status", {"status": {"phase": "Running"} | status})
        self.kubelet.pods[f"{TEAM}/{name}"] = container
        return pod

    def tells(self, **reasons):
        eventually(lambda: told(self.kube) == reasons, lambda: told(self.kube))

    def page(self):
        return self.master.ask("status", self.name)
