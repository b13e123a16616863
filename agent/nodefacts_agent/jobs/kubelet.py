"""Asking the kubelet's PodResources service, as for which pods have which devices."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import grpc

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.sources.base import Unreadable

Answer = TypeVar("Answer")

# These are the kubelet's usual folder, and those of k0s and MicroK8s.
KUBELET_ROOTS = (
    "/var/lib/kubelet",
    "/var/lib/k0s/kubelet",
    "/var/snap/microk8s/common/var/lib/kubelet",
)
SOCKET = "pod-resources/kubelet.sock"
SERVICE = "v1.PodResourcesLister"
_TIMEOUT = 5
# Each call has a connection of its own, since the kubelet may have restarted since the last.
_OPTIONS = (("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost"))


class Holding(NamedTuple):
    """A pod has a device. It is a device plugin's id, or else a name in a pool of DRA."""

    namespace: str
    pod: str
    device: str
    driver: str = ""
    pool: str = ""


def kubelet_roots(named: str) -> tuple[str, ...]:
    return (named, *KUBELET_ROOTS) if named else KUBELET_ROOTS


def find_socket(host: Host, roots: Sequence[str]) -> Path:
    """Raises Unreadable where there is none."""
    for root in roots:
        path = f"{root.strip('/')}/{SOCKET}"
        try:
            if isinstance(host.tree, DiskTree) and stat.S_ISSOCK(host.mode(path)):
                return Path(host.tree.on_disk(host.resolve(path)))
        except OSError as error:
            raise Unreadable(
                f"the kubelet's socket /{path} cannot be reached ({error.strerror}); only an "
                "agent that runs as root may ask it"
            ) from None
    raise Unreadable(
        f"there is no kubelet's socket at {roots[0].rstrip('/')}/{SOCKET}; if the kubelet has "
        "another folder, name it in agent.kubeletRoot"
    )


@contextmanager
def address_of(socket: Path) -> Iterator[str]:
    """A socket's path may have 107 bytes, which --root can pass. An open folder has a short one."""
    folder = os.open(socket.parent, os.O_PATH | os.O_CLOEXEC)
    try:
        yield f"unix:/proc/self/fd/{folder}/{socket.name}"
    finally:
        os.close(folder)


async def ask(socket: Path, method: str, parse: Callable[[bytes], Answer]) -> Answer:
    """The methods that we call take an empty request."""
    try:
        with address_of(socket) as address:
            async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
                call = channel.unary_unary(f"/{SERVICE}/{method}", bytes, parse)
                answer: Answer | None = await call(b"", timeout=_TIMEOUT)
    except grpc.aio.AioRpcError as error:
        raise Unreadable(f"the kubelet's socket answered {error.code().name}") from None
    except OSError as error:
        raise Unreadable(f"the kubelet's socket cannot be reached ({error.strerror})") from None
    if answer is None:
        raise Unreadable(f"the kubelet's socket gave an answer to {method} that cannot be read")
    return answer


async def list_holdings(socket: Path) -> list[Holding]:
    # Imported here, since an agent whose hardware is well never needs it.
    from nodefacts_proto.v1.kubelet_pb2 import KubeletPods

    answer = await ask(socket, "List", KubeletPods.FromString)
    holdings = []
    for pod in answer.pods:
        for container in pod.containers:
            ids = (device for plugin in container.from_plugins for device in plugin.ids)
            holdings += [Holding(pod.namespace, pod.name, device) for device in ids]
            claimed = (device for claim in container.claims for device in claim.devices)
            holdings += [
                Holding(pod.namespace, pod.name, one.name, one.driver, one.pool) for one in claimed
            ]
    return holdings
