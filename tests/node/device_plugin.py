"""A device plugin for the guest. Each argument is a resource and its one device, as `a/b=ID`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

FOLDER = "/host/var/lib/kubelet/device-plugins"


def message(*fields):
    """Encodes short fields that have the numbers 1, 2 and so on."""
    return b"".join(
        bytes((number << 3 | 2, len(field))) + field for number, field in enumerate(fields, 1)
    )


def offer(socket, resource, device):
    def list_and_watch(*_):
        yield message(message(device.encode(), b"Healthy"))
        threading.Event().wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: message(b"")),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix:{FOLDER}/{socket}")
    server.start()
    with grpc.insecure_channel(f"unix:{FOLDER}/kubelet.sock") as channel:
        register = channel.unary_unary("/v1beta1.Registration/Register")
        register(message(b"v1beta1", socket.encode(), resource.encode()))
    return server


servers = [offer(f"test-{n}.sock", *pair.split("=")) for n, pair in enumerate(sys.argv[1:])]
threading.Event().wait()
