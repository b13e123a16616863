"""A QEMU guest with a real kubelet. It can reach the API server and nothing else."""

import json
import shutil
import socket
from pathlib import Path

from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.processes import Process, free_port
from tests.node.images import BUSYBOX, build_images, guest_root, run
from tests.support.machines import write

# The API server reaches a kubelet by its Node's name, and QEMU forwards that port.
NODE = "localhost"
API_SERVER = "10.0.2.100"
_CONTAINERD = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
"""
_BRIDGE = {
    "type": "bridge",
    "isDefaultGateway": True,
    "hairpinMode": True,
    "ipMasq": True,
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"},
}


class Guest:
    def __init__(self, plane, folder, deployment):
        self._monitor, port = folder / "monitor", free_port()
        disk, root = _make_disk(plane, folder, deployment, port), guest_root()
        network = (
            f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:{port},"
            f"guestfwd=tcp:{API_SERVER}:443-cmd:{root}/bin/busybox nc 127.0.0.1 {plane.port}"
        )
        command = [
            *(
                "qemu-system-x86_64",
                "-accel",
                "tcg",
                "-cpu",
                "max",
                "-smp",
                "2,sockets=2",
                "-m",
                4096,
            ),
            *_numa_node(0),
            *_numa_node(1),
            *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-kernel", next(root.glob("boot/vmlinuz-*"))),
            *("-initrd", next(root.glob("boot/initrd.img-*"))),
            *("-append", "root=/dev/vda rw init=/init.sh console=ttyS0 net.ifnames=0 quiet"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *("-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile="),
            *("-device", "virtio-rng-pci", "-qmp", f"unix:{self._monitor},server=on,wait=off"),
        ]
        self.process = Process(command, folder / "console.log")
        self.kernel = next(root.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")

    def command(self, name, **arguments):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._monitor))
            stream = connection.makefile("rw")
            for request in (
                {"execute": "qmp_capabilities"},
                {"execute": name, "arguments": arguments},
            ):
                print(json.dumps(request), file=stream, flush=True)
                answer = next(a for a in map(json.loads, stream) if a.keys() & {"return", "error"})
                assert "error" not in answer, answer


def _numa_node(number):
    return (
        *("-object", f"memory-backend-ram,id=memory{number},size=2G"),
        *("-numa", f"node,nodeid={number},cpus={number},memdev=memory{number}"),
    )


def _make_disk(plane, folder, deployment, port):
    root, disk = folder / "root", folder / "disk"
    run("cp", "-a", guest_root(), root)
    build_images(folder, deployment, root / "etc/node/images")
    for name in ("kubelet", "kube-proxy"):
        shutil.copy(binary(name), root / "usr/bin")
    shutil.copy(Path(__file__).with_name("init.sh"), root)
    (root / "init.sh").chmod(0o755)
    plane.write_kubeconfig(root / "etc/node/kubeconfig", plane.token, f"https://{API_SERVER}")
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": port,
        "clusterDNS": ["10.0.2.15"],
        "clusterDomain": "cluster.local",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "topologyManagerPolicy": "best-effort",
    }
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}
    files = {
        "etc/node/kubelet.json": json.dumps(kubelet),
        "etc/node/containerd.toml": _CONTAINERD,
        "etc/cni/net.d/pods.conflist": json.dumps(network),
        "etc/resolv.conf": "nameserver 10.0.2.15\n",
        "etc/hosts": "127.0.0.1 localhost guest\n",
    }
    write(root, files)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "8G")
    shutil.rmtree(root)
    return disk
