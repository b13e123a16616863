"""A stand-in for the kubelet's PodResources socket.

Its messages come from the protocol that is compiled into the real kubelet, and not from our copy.
"""

import mmap
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory

from nodefacts_fakes.cluster.binaries import binary

USUAL_ROOT = "var/lib/kubelet"
_DESCRIPTOR = rb"\n=staging/src/k8s.io/kubelet/pkg/apis/podresources/v1/api.proto.*?b\x06proto3"


@cache
def _service():
    with (
        binary("kubelet").open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        serialized = re.search(_DESCRIPTOR, data, re.DOTALL).group()
    (service,) = (
        descriptor_pool.DescriptorPool().AddSerializedFile(serialized).services_by_name.values()
    )
    return service


def from_plugin(*ids, resource="nvidia.com/gpu"):
    return {"devices": [{"resource_name": resource, "device_ids": ids}]}


def from_dra(device, driver="gpu.nvidia.com", pool="node"):
    claimed = {"driver_name": driver, "pool_name": pool, "device_name": device}
    return {"dynamic_resources": [{"claim_name": "gpu", "claim_resources": [claimed]}]}


def _handler(name, answer):
    method = _service().methods_by_name[name]
    request = message_factory.GetMessageClass(method.input_type)
    response = message_factory.GetMessageClass(method.output_type)
    return grpc.unary_unary_rpc_method_handler(
        lambda _, context: json_format.ParseDict(answer(context), response()),
        request.FromString,
        response.SerializeToString,
    )


class Kubelet:
    def __init__(self, root, kubelet_root=USUAL_ROOT):
        # Each pod's container, or a list of all its containers, by `namespace/name`.
        self.pods = {}
        self.allocatable = {}
        # These pods leave the list once it has been read, as one does that a fault has ended.
        self.dying = set()
        self.calls = 0
        # It refuses so many more calls, as it does past its rate. While this is clear, it hangs.
        self.refusals = 0
        self.answering = threading.Event()
        self.answering.set()

        answers = {"List": self._list, "GetAllocatableResources": lambda _: self.allocatable}
        methods = {name: _handler(name, answer) for name, answer in answers.items()}
        handlers = [grpc.method_handlers_generic_handler(_service().full_name, methods)]
        folder = root / kubelet_root / "pod-resources"
        folder.mkdir(parents=True, exist_ok=True)
        # A test's folder has too long a path for a socket.
        self._folder = os.open(folder, os.O_PATH)
        self._server = grpc.server(ThreadPoolExecutor(4), handlers)
        self._server.add_insecure_port(f"unix:/proc/self/fd/{self._folder}/kubelet.sock")
        self._server.start()

    def _list(self, context):
        self.calls += 1
        if self.refusals:
            self.refusals -= 1
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
        self.answering.wait()
        listed = []
        for pod, container in dict(self.pods).items():
            namespace, name = pod.split("/")
            containers = container
            if not isinstance(container, list):
                containers = [{"name": "sidecar", "cpu_ids": [1]}, {"name": "main", **container}]
            listed.append({"namespace": namespace, "name": name, "containers": containers})
        for pod in self.dying:
            self.pods.pop(pod, None)
        return {"pod_resources": listed}

    def close(self):
        self.answering.set()
        self._server.stop(None).wait()
        os.close(self._folder)
