"""The chart rendered with whole files of values, and ways to look into the result."""

import json
import subprocess

import yaml

from nodefacts_fakes.cluster.binaries import binary, helm
from tests.support.common import ROOT
from tests.support.kube import CHART, NAMESPACE

# With these the chart makes every kind of object, apart from those for OpenShift.
SWITCHED_ON = {
    "placer.enabled": True,
    "pruneOnUninstall": True,
    "serviceMonitor.enabled": True,
    "alerts.enabled": True,
    "dashboard.enabled": True,
}
WORKLOADS = {
    "master": ["Deployment/nodefacts-master"],
    "agent": ["DaemonSet/nodefacts-agent", "DaemonSet/nodefacts-gpu-agent"],
    "placer": ["Deployment/nodefacts-placer"],
    "prune": ["Job/nodefacts-prune"],
}
ALL_WORKLOADS = [name for names in WORKLOADS.values() for name in names]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def nested(flat):
    """Turns {"a.b": 1} into {"a": {"b": 1}}."""
    values = {}
    for path, value in flat.items():
        *groups, name = path.split(".")
        place = values
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = value
    return values


def template(flat, chart=CHART, program=None, namespace=NAMESPACE):
    command = [program or binary("helm"), "template", "nodefacts", chart, "--values=-"]
    command += [f"--namespace={namespace}", "--kube-version=1.34.0"]
    return subprocess.run(command, input=json.dumps(nested(flat)), capture_output=True, text=True)


def render(flat, **options):
    """Returns the objects by `Kind/name`."""
    result = template(flat, **options)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {f"{one['kind']}/{one['metadata']['name']}": one for one in objects}


def run_helm(major, kube, *arguments):
    command = [helm(major), *arguments, f"--kubeconfig={kube.plane.kubeconfig}"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr


def pod_in(workload):
    return workload["spec"]["template"]["spec"]


def container_in(workload):
    (container,) = pod_in(workload)["containers"]
    return container


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def term(key, value):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
