"""The variables that gRPC reads when it is first imported."""

import os


def set_grpc_defaults() -> None:
    # gRPC would print its own view of every error that we already explain.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Our children only ever exec, and gRPC's fork handlers would stall each start of one.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
