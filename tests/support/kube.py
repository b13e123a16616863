"""A plain client of a real API server, as its administrator."""

import json
import re
import subprocess
import threading
from contextlib import suppress
from functools import cache
from itertools import pairwise

import urllib3
import yaml

from nodefacts_fakes.cluster.binaries import binary
from nodefacts_runtime.kube.crd import objects_path
from tests.support.common import OURS, ROOT, F, eventually

CHART = ROOT / "deploy/helm/nodefacts"
NAMESPACE = "nodefacts"
NODES = "/api/v1/nodes"
FAULTS = "/apis/nodefacts.io/v1alpha1/hardwarefaults"
NFD_API = "/apis/nfd.k8s-sigs.io/v1alpha1"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
# Only an answer with Retry-After is tried again. A restarted API server gives it for custom
# resources until their caches are filled, even once it is ready.
WHEN_ASKED = urllib3.Retry(30, connect=False, read=False, other=0, allowed_methods=None)


@cache
def chart(*settings, values=None, api=None):
    flags = [f"--set={setting}" for setting in settings]
    if values:
        flags.append(f"--values={values}")
    if api:
        flags.append(f"--api-versions={api}")
    command = [
        binary("helm"),
        "template",
        "nodefacts",
        CHART,
        "-n",
        NAMESPACE,
        "--include-crds",
        "--kube-version=1.34.0",
    ]
    return list(filter(None, yaml.safe_load_all(subprocess.check_output([*command, *flags]))))


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


class Kube:
    def __init__(self, plane):
        self.plane = plane
        self._http = urllib3.PoolManager(ca_certs=plane.ca_file, maxsize=8, retries=False)

    def request(self, method, path, body=None, **options):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.plane.token}", "Content-Type": kind}
        headers |= options.pop("headers", {})
        data = None if body is None else json.dumps(body)
        return self._http.request(
            method, self.plane.url + path, body=data, headers=headers, **options
        )

    def call(self, method, path, body=None):
        response = self.request(method, path, body, retries=WHEN_ASKED)
        if response.status == 404 and method in ("GET", "DELETE"):
            return None
        if response.status >= 400:
            raise Refused(response.status, response.data.decode())
        return json.loads(response.data)

    def get(self, path):
        return self.call("GET", path)

    def items(self, path):
        return self.get(path)["items"]

    def patch(self, path, body):
        return self.call("PATCH", path, body)

    def delete(self, path):
        return self.call("DELETE", f"{path}?gracePeriodSeconds=0&propagationPolicy=Background")

    def path_of(self, found):
        version, kind = found["apiVersion"], found["kind"]
        plural = re.sub("ys$", "ies", f"{kind.lower()}s").replace("sss", "sses")
        cluster_wide = kind.startswith(("Cluster", "Validating", "Mutating", "Custom")) or kind in (
            "Node",
            "Namespace",
            "NodeFeatureRule",
            "PriorityClass",
            "FlowSchema",
            "DeviceClass",
            "RuntimeClass",
            "ResourceSlice",
        )
        scope = (
            "" if cluster_wide else f"/namespaces/{found['metadata'].get('namespace', 'default')}"
        )
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"

    def create(self, found):
        return self.call("POST", self.path_of(found), found)

    def apply(self, found):
        path = f"{self.path_of(found)}/{found['metadata']['name']}"
        if self.get(path):
            return self.patch(path, found)
        made = self.create(found)
        if found["kind"] == "CustomResourceDefinition":
            eventually(lambda: self.request("GET", objects_path(found)).status == 200)
        return made

    def kubectl(self, *arguments, **options):
        command = [
            binary("kubectl"),
            f"--kubeconfig={self.plane.kubeconfig}",
            f"--cache-dir={self.plane.folder / 'cache'}",
            *map(str, arguments),
        ]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        print(result.stderr, end="")
        result.check_returncode()
        return result

    def add_node(self, name, labels=None, annotations=None, taints=None, **resources):
        amounts = {"cpu": "8", "memory": "32Gi", "pods": "110"} | {
            k.replace("gpus", "nvidia.com/gpu"): str(v) for k, v in resources.items()
        }
        status = {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        self.call(
            "POST",
            NODES,
            {
                "metadata": {"name": name, "labels": labels, "annotations": annotations},
                "status": status,
            },
        )
        return self.patch(f"{NODES}/{name}", {"spec": {"taints": taints}})

    def node(self, name):
        return self.get(f"{NODES}/{name}")

    def labels(self, name):
        return self.node(name)["metadata"].get("labels", {})

    def annotations(self, name):
        return self.node(name)["metadata"].get("annotations", {})

    def taints(self, name):
        return {
            f"{t['key']}:{t['effect']}": t.get("value", "")
            for t in self.node(name)["spec"].get("taints", ())
        }

    def label(self, name, labels):
        return self.patch(f"{NODES}/{name}", {"metadata": {"labels": labels}})

    def wait_for(self, name, labels):
        """Until a Node has these labels, with None for one that it lacks. Returns all."""
        last = {}

        def has():
            last.clear()
            last.update(self.labels(name))
            return all(last.get(key) == value for key, value in labels.items())

        eventually(has, lambda: f"{name} has { ({key: last.get(key) for key in labels}) }")
        return last

    def having(self, key, part="labels"):
        nodes = (node["metadata"] for node in self.items(NODES))
        return [node["name"] for node in nodes if key in node.get(part, {})]

    def held(self):
        return self.having(OURS + "held", "annotations")

    def guards(self):
        """Whether the chart's admission policy is in force, which takes the API server a moment."""
        self.add_node("trial", {F + "gpu-pci": "true"}, {OURS + "feature-labels": "gpu-pci"})
        edit = {"metadata": {"labels": {F + "gpu-pci": None}}}
        status = self.request("PATCH", f"{NODES}/trial", edit).status
        self.delete(f"{NODES}/trial")
        return status == 403

    def events(self, reason):
        return self.items(f"/api/v1/events?fieldSelector=reason%3D{reason}")

    def token(self, account, namespace=NAMESPACE, **spec):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": spec})["status"]["token"]


class Watch:
    """Every state that the objects at a path go through."""

    def __init__(self, kube, path=NODES):
        self._kube, self._path, self._stopped = kube, path, False
        self._states = {}
        self._list()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self):
        self._stopped = True

    def history(self):
        for found in self._kube.items(self._path):
            meta = found["metadata"]
            eventually(lambda meta=meta: self._newest(meta["name"]) >= int(meta["resourceVersion"]))
        return {name: list(states) for name, states in dict(self._states).items()}

    def lost_labels(self):
        return {
            key
            for states in self.history().values()
            for before, after in pairwise(states)
            for key in before["metadata"].get("labels", {}).keys()
            - after["metadata"].get("labels", {}).keys()
        }

    def _newest(self, name):
        return (
            int(self._states[name][-1]["metadata"]["resourceVersion"])
            if name in self._states
            else 0
        )

    def _list(self):
        listed = self._kube.get(self._path)
        self._version = listed["metadata"]["resourceVersion"]
        for found in listed["items"]:
            self._note(found)

    def _note(self, found):
        meta = found["metadata"]
        if int(meta["resourceVersion"]) > self._newest(meta["name"]):
            self._states.setdefault(meta["name"], []).append(found)

    def _run(self):
        while not self._stopped:
            with suppress(urllib3.exceptions.HTTPError, Refused, ValueError):
                query = f"?watch=true&timeoutSeconds=5&resourceVersion={self._version}"
                response = self._kube.request("GET", self._path + query, preload_content=False)
                for event in map(json.loads, response):
                    if event.get("type", "ERROR") == "ERROR":
                        self._list()
                        break
                    self._note(event["object"])
                    self._version = event["object"]["metadata"]["resourceVersion"]
                response.close()
            threading.Event().wait(0.05)
