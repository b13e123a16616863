"""The gRPC services, as the .proto files describe them."""

from collections.abc import Mapping
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass


def method_path(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def request_type(method: MethodDescriptor) -> Any:
    return GetMessageClass(method.input_type)


def service_handler(
    service: ServiceDescriptor, handlers: Mapping[str, "grpc.RpcMethodHandler[Any, Any]"]
) -> grpc.GenericRpcHandler:
    """Refuses handlers that are not exactly the service's methods, streaming as those do."""
    served = {
        name: (one.request_streaming, one.response_streaming) for name, one in handlers.items()
    }
    declared = {one.name: (one.client_streaming, one.server_streaming) for one in service.methods}
    if served != declared:
        raise TypeError(f"{service.full_name} declares {declared}, but the handlers are {served}")
    return grpc.method_handlers_generic_handler(service.full_name, dict(handlers))
