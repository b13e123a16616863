"""NFD and GFD as their charts install them: the objects, and the Nodes that they leave."""

import yaml

from tests.support.common import NFD, F, N

NFD_FOLDER = "/etc/kubernetes/node-feature-discovery"


def workload(kind, name, *containers, volumes=(), namespace="default"):
    pod = {"containers": [{"image": "i", **one} for one in containers], "volumes": list(volumes)}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def config_map(name, files, namespace="default"):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace},
        "data": {key: yaml.safe_dump(document) for key, document in files.items()},
    }


def nfd(program, *flags):
    """Its file comes from the ConfigMap of its own name."""
    container = {
        "name": program.removeprefix("nfd-"),
        "command": [program],
        "args": list(flags),
        "volumeMounts": [{"name": "conf", "mountPath": NFD_FOLDER}],
    }
    items = [{"key": "conf", "path": f"{program}.conf"}]
    volume = {"name": "conf", "configMap": {"name": program, "items": items}}
    kind = "Deployment" if program == "nfd-master" else "DaemonSet"
    return workload(kind, program, container, volumes=[volume])


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def gfd(config_map_name, default, strategy="single"):
    """As the GPU Operator runs it, with a sidecar that chooses each node's file."""
    main = {
        "name": "gpu-feature-discovery",
        "env": variables(MIG_STRATEGY=strategy, CONFIG_FILE="/config/config.yaml"),
    }
    sidecar = {
        "name": "config-manager",
        "env": variables(
            CONFIG_FILE_SRCDIR="/available-configs",
            DEFAULT_CONFIG=default,
            FALLBACK_STRATEGIES="empty",
        ),
        "volumeMounts": [{"name": "files", "mountPath": "/available-configs"}],
    }
    volume = {"name": "files", "configMap": {"name": config_map_name}}
    return workload("DaemonSet", "gpu-feature-discovery", main, sidecar, volumes=[volume])


def as_nfd_leaves_it(labels, taints=""):
    """The labels and annotations of a Node on which we would write these labels."""
    theirs = {key: value for key, value in labels.items() if not key.startswith(F + "gpu-")}
    theirs[N + "gfd.timestamp"] = "1700000000"
    annotations = {NFD + "feature-labels": ",".join(sorted(key.removeprefix(F) for key in theirs))}
    if taints:
        annotations[NFD + "taints"] = taints
    return theirs, annotations


def topology_updater(*flags, kubelet_root="/var/lib/kubelet"):
    """As NFD's chart runs it. Its file comes from the ConfigMap of its own name."""
    socket = "/host-var/lib/kubelet-podresources/kubelet.sock"
    found = nfd("nfd-topology-updater", f"-podresources-socket={socket}", *flags)
    pod = found["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for name, inside, outside in (
        ("socket", socket, f"{kubelet_root}/pod-resources/kubelet.sock"),
        ("kubelet-config", "/host-var/kubelet-config", "/etc/kubernetes/kubelet.conf"),
    ):
        container["volumeMounts"].append({"name": name, "mountPath": inside})
        pod["volumes"].append({"name": name, "hostPath": {"path": outside}})
    return found
