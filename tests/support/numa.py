"""A two-socket machine with Guaranteed pods, as sysfs and the kubelet show it."""

import json

from tests.support.kubelet import USUAL_ROOT, Kubelet
from tests.support.machines import write

GI = 2**30
GPU, NIC = "nvidia.com/gpu", "example.com/vf"
# Each socket has eight cores with two threads. The kubelet reserves the first core of each.
CPUS = {0: [*range(8), *range(16, 24)], 1: [*range(8, 16), *range(24, 32)]}
RESERVED = (0, 16, 8, 24)
KUBELET_CONFIG = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cpuManagerPolicy: static
topologyManagerPolicy: restricted
topologyManagerScope: pod
"""


def on(*zones):
    return {"topology": {"nodes": [{"ID": zone} for zone in zones]}}


def device(resource, name, *zones):
    """The kubelet lists each device on its own."""
    return {"resource_name": resource, "device_ids": [name], **(on(*zones) if zones else {})}


def memory(size, *zones, kind="memory"):
    return {"memory_type": kind, "size": size, **on(*zones)}


ALLOCATABLE = {
    "cpu_ids": [cpu for cpus in CPUS.values() for cpu in cpus if cpu not in RESERVED],
    "devices": [
        *(device(GPU, f"GPU-{number}", number // 2) for number in range(4)),
        *(device(NIC, f"vf{number}", 1) for number in range(3)),
        device("example.com/fuse", "fuse0"),
    ],
    "memory": [
        *(memory(size, zone) for zone, size in ((0, 57 * GI), (1, 58 * GI))),
        *(memory(4 * GI, zone, kind="hugepages-1Gi") for zone in CPUS),
        *(memory(GI, zone, kind="hugepages-2Mi") for zone in CPUS),
    ],
}
PODS = {
    "ml/train-0": [
        {
            "name": "main",
            "cpu_ids": [1, 2, 17, 18],
            "devices": [device(GPU, "GPU-0", 0), device(GPU, "GPU-1", 0)],
            "memory": [memory(16 * GI, 0), memory(2 * GI, 0, kind="hugepages-1Gi")],
        },
        # It is Guaranteed with half a CPU, so it gets memory of its own and no CPU.
        {"name": "logs", "memory": [memory(GI // 4, 0)]},
    ],
    "net/router": [
        {
            "name": "main",
            "cpu_ids": [9, 25],
            "devices": [device(NIC, "vf1", 1), device("example.com/fuse", "fuse0")],
            "memory": [memory(8 * GI, 1), memory(GI // 2, 1, kind="hugepages-2Mi")],
        }
    ],
    # These two are not Guaranteed.
    "ml/notebook": [{"name": "main", "devices": [device(GPU, "GPU-3", 1)]}],
    "kube-system/kube-proxy-x7k2p": [{"name": "main"}],
}


def write_numa_nodes(root):
    """The files are those of the kernel's Documentation/ABI/stable/sysfs-devices-node."""
    for zone, cpus in CPUS.items():
        files = {
            "cpulist": f"{cpus[0]}-{cpus[7]},{cpus[8]}-{cpus[15]}\n",
            "distance": " ".join("10" if other == zone else "21" for other in CPUS) + "\n",
            "meminfo": f"Node {zone} MemTotal:       {65_842_364 + zone * 200_000} kB\n"
            f"Node {zone} MemFree:        1000000 kB\n",
            "hugepages/hugepages-1048576kB/nr_hugepages": "4\n",
            "hugepages/hugepages-2048kB/nr_hugepages": "512\n",
        }
        write(root / f"sys/devices/system/node/node{zone}", files)
    write(root, {"sys/devices/system/node/online": "0-1\n"})


class TwoSockets:
    def __init__(self, box):
        self.root, self.flags = box.root, box.flags
        write_numa_nodes(self.root)
        write(self.root / USUAL_ROOT, {"config.yaml": KUBELET_CONFIG})
        self.start_kubelet()

    def start_kubelet(self):
        self.kubelet = Kubelet(self.root)
        self.kubelet.allocatable, self.kubelet.pods = ALLOCATABLE, dict(PODS)

    def start_guaranteed_pod(self, pod, *cpus):
        self.kubelet.pods[pod] = [{"name": "main", "cpu_ids": list(cpus)}]
        write(self.root / USUAL_ROOT, {"cpu_manager_state": json.dumps(cpus)})

    def start_ordinary_pod(self, pod):
        """It changes none of the kubelet's state files."""
        self.kubelet.pods[pod] = [{"name": "main"}]
        (self.root / USUAL_ROOT / "pods" / pod.replace("/", "-")).mkdir(parents=True)

    def close(self):
        self.kubelet.close()
