"""Benchmarks and the soak. Everything runs on loopback and ends by itself."""

from nodefacts_proto.environment import set_grpc_defaults

set_grpc_defaults()
