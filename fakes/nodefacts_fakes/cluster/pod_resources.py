"""A kubelet's socket for a fake machine. It says which pods have which GPUs."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import grpc

from nodefacts_agent.jobs.kubelet import KUBELET_ROOTS, SERVICE, SOCKET, address_of
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.resources import GPU
from nodefacts_fakes.cluster.pods import PodName
from nodefacts_fakes.hardware.damage import gpus_in
from nodefacts_proto.v1.kubelet_pb2 import KubeletAllocatable, KubeletPods


@asynccontextmanager
async def serving_pods(
    folder: Path, given: Callable[[], Mapping[PodName, list[int]]]
) -> AsyncIterator[None]:
    """`given` has the indexes of each pod's GPUs."""

    async def list_pods(_request: bytes, _context: Any) -> KubeletPods:
        answer = KubeletPods()
        # A person may be in the middle of editing the file.
        with suppress(BadInput, OSError):
            gpus = dict(enumerate(gpus_in(folder)))
            for pod, indexes in given().items():
                container = answer.pods.add(namespace=pod.namespace, name=pod.name).containers.add()
                ids = [gpus[index].uuid or "" for index in indexes if index in gpus]
                container.from_plugins.add(resource=GPU, ids=ids)
        return answer

    async def list_allocatable(_request: bytes, _context: Any) -> KubeletAllocatable:
        answer = KubeletAllocatable()
        for gpu in gpus_in(folder):
            answer.from_plugins.add(resource=GPU, ids=[gpu.uuid or ""]).topology.nodes.add(id=0)
        return answer

    usual, *_ = KUBELET_ROOTS
    socket = folder / usual.strip("/") / SOCKET
    socket.parent.mkdir(parents=True, exist_ok=True)
    handler = grpc.unary_unary_rpc_method_handler
    methods = {
        "List": handler(list_pods, bytes, KubeletPods.SerializeToString),
        "GetAllocatableResources": handler(
            list_allocatable, bytes, KubeletAllocatable.SerializeToString
        ),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)])
    with address_of(socket) as address:
        server.add_insecure_port(address)
        await server.start()
        try:
            yield
        finally:
            await server.stop(None)
