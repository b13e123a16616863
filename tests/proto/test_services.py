"""A service is served only if its handlers are the methods of its .proto file."""

import grpc
import pytest

from nodefacts_proto import limits
from nodefacts_proto.services import method_path, service_handler
from nodefacts_proto.v1 import facts_pb2

(AGENT,) = facts_pb2.DESCRIPTOR.services_by_name.values()
STREAM, UNARY = grpc.stream_stream_rpc_method_handler(iter), grpc.unary_unary_rpc_method_handler(id)


def test_the_agent_dials_the_method_that_is_declared_and_served():
    assert [method_path(method) for method in AGENT.methods] == [limits.CONNECT]
    assert service_handler(AGENT, {"Connect": STREAM}).service_name() == AGENT.full_name


@pytest.mark.parametrize(
    "handlers",
    [
        pytest.param({}, id="missing"),
        pytest.param({"Conect": STREAM}, id="misspelt"),
        pytest.param({"Connect": STREAM, "Other": UNARY}, id="undeclared"),
        pytest.param({"Connect": UNARY}, id="does-not-stream"),
    ],
)
def test_other_handlers_are_refused(handlers):
    with pytest.raises(TypeError, match="declares"):
        service_handler(AGENT, handlers)
