"""Reading NFD's and GFD's configuration off their Deployments and DaemonSets."""

import pytest

from nodefacts_core.kube.containers import MapEntry, containers_of
from nodefacts_core.reports.carry_over import carry_over, is_peer
from tests.support import peers
from tests.support.peers import NFD_FOLDER, variables, workload

FILES = {"name": "files", "configMap": {"name": "files"}}
RULE = {"name": "r", "labels": {"a": "b"}}


def one(container, *mounts):
    mounts = [{"name": "files", **mount} for mount in mounts]
    return workload("DaemonSet", "it", container | {"volumeMounts": mounts}, volumes=[FILES])


def carried(*objects, **files):
    containers = [c for found in objects for c in containers_of(found["kind"], found)]
    names = ("files", "nfd-master", "nfd-worker", "nfd-topology-updater")
    maps = {MapEntry("default", name): files for name in names}
    return carry_over(list(filter(is_peer, containers)), maps)


IN_ITS_NAMESPACE = {"configMap": "files", "namespace": "default"}
CASES = {
    "flags, however they are written": (
        peers.nfd("nfd-master", "--enable-taints", "-extra-label-ns", "a.io,b.io", "-port=1"),
        {},
        {"config": {"enableTaints": "true", "extraLabelNs": ["a.io", "b.io"]}},
    ),
    "a file under another key": (
        peers.nfd("nfd-worker"),
        {"conf": "core: {sleepInterval: 5s}"},
        {"configFiles": {"nfd-worker.conf": "core: {sleepInterval: 5s}"}},
    ),
    "a file of comments": (peers.nfd("nfd-worker"), {"conf": "# core:\n"}, {}),
    "-config with a subPath": (
        one(
            {"name": "w", "command": ["/usr/bin/nfd-worker", "-config=/w.yaml"]},
            {"mountPath": "/w.yaml", "subPath": "mine"},
        ),
        {"mine": "core: {sleepInterval: 5s}", "other": "x: y"},
        {"configFiles": {"nfd-worker.conf": "core: {sleepInterval: 5s}"}},
    ),
    "rules mounted in custom.d": (
        one({"name": "nfd-worker"}, {"mountPath": f"{NFD_FOLDER}/custom.d/site"}),
        {"custom.conf": "- {name: r, labels: {a: b}}"},
        {"config": {"sources": {"custom": [RULE]}}},
    ),
    "the Operator's GFD": (
        peers.gfd("files", default="a"),
        {"a": "version: v1"},
        {
            "config": {
                "gpu": {
                    "migStrategy": "single",
                    "defaultConfig": "a",
                    "fallbackStrategies": ["empty"],
                }
            },
            "gpuConfig": IN_ITS_NAMESPACE,
        },
    ),
    "a device plugin with one file and no sidecar": (
        one(
            {"name": "nvidia-device-plugin-ctr", "env": variables(CONFIG_FILE="/c/mine")},
            {"mountPath": "/c/"},
        ),
        {"mine": "version: v1"},
        {"config": {"gpu": {"defaultConfig": "mine"}}, "gpuConfig": IN_ITS_NAMESPACE},
    ),
    "GFD on a board with no DMI": (
        one(
            {"name": "gpu-feature-discovery", "env": variables(GFD_MACHINE_TYPE_FILE="/sys/model")}
        ),
        {},
        {"agent": {"machineTypeFile": "/sys/model"}},
    ),
    "the topology updater with its defaults": (
        peers.topology_updater("-sleep-interval=0", "-watch-namespace=*"),
        {"conf": "# excludeList:\n"},
        {"topologyUpdater": {"enable": True}},
    ),
    "the topology updater with every setting": (
        peers.topology_updater(
            "-sleep-interval=3s",
            "-pods-fingerprint=false",
            "-kubelet-config-uri=file:///host-var/kubelet-config",
            kubelet_root="/data/kubelet",
        ),
        {"conf": "excludeList: {'*': [memory]}"},
        {
            "agent": {"kubeletRoot": "/data/kubelet"},
            "topologyUpdater": {
                "enable": True,
                "updateInterval": "3s",
                "podSetFingerprint": False,
                "kubeletConfigPath": "/etc/kubernetes/kubelet.conf",
                "config": {"excludeList": {"*": ["memory"]}},
            },
        },
    ),
    "another program": (one({"name": "worker", "args": ["-enable-taints"]}), {}, {}),
}


@pytest.mark.parametrize(("found", "files", "values"), CASES.values(), ids=CASES)
def test_the_values(found, files, values):
    result = carried(found, **files)
    assert (result.values(), result.warnings) == (values, [])


@pytest.mark.parametrize(
    ("objects", "files", "warning"),
    [
        ([peers.nfd("nfd-master", "-instance=b")], {}, "-instance=b"),
        ([peers.nfd("nfd-worker", "-config=/host/w")], {}, "from no ConfigMap"),
        ([peers.nfd("nfd-worker")], {"conf": "core: ["}, "by hand"),
        ([peers.topology_updater("-watch-namespace=ml")], {}, "the pods of one namespace"),
        (
            [
                one(
                    {"name": "gpu-feature-discovery", "args": ["--machine-type-file=/c/type"]},
                    {"mountPath": "/c"},
                )
            ],
            {},
            "/c/type, which is not a file of the host",
        ),
        ([peers.gfd("secret", default="")], {}, "default/secret is missing, or you may not"),
        ([peers.nfd("nfd-worker"), one({"name": "nfd-worker"})], {}, "runs nfd-worker too"),
    ],
)
def test_what_cannot_be_carried_is_said(objects, files, warning):
    (said,) = carried(*objects, **files).warnings
    assert warning in said
