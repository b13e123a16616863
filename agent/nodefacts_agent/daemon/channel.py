"""One connection to a master, and what its end means."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import grpc

from nodefacts_agent.daemon.redial import Ending
from nodefacts_agent.daemon.resolver import Resolver
from nodefacts_proto import limits

# A frozen master is left within 30 s: this, the 10 s for an answer, and two timers that may each
# be a second late.
PING_PAUSE = 18
MAX_CREDENTIAL_BYTES = 2**20
# With these the master itself turns an agent away.
_REFUSALS = (
    *(grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED),
    *(grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED),
    *(grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.ABORTED),
)

Metadata = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Credentials:
    """Both files are read at every dial, since Kubernetes replaces them while we run."""

    ca_file: Path
    token_file: Path
    server_name: str = ""


class Result(NamedTuple):
    """How a try has ended."""

    ending: Ending
    # For the log. It is empty if the end was routine.
    problem: str = ""


def dial(
    master: Resolver, target: str, credentials: Credentials | None
) -> tuple[grpc.aio.Channel, Metadata]:
    # A connection of its own each time, so that a Service can lead it to another replica.
    options: list[tuple[str, int | str]] = [
        *limits.keepalive(PING_PAUSE),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
    ]
    if credentials is None:
        return grpc.aio.insecure_channel(target, options), ()
    authority = grpc.ssl_channel_credentials(_read(credentials.ca_file))
    token = _read(credentials.token_file).decode(errors="replace").strip()
    if not (token.isascii() and token.isprintable()):
        raise OSError(0, "it does not hold a token", str(credentials.token_file))
    if credentials.server_name or master.is_name:
        name = credentials.server_name or master.host
        options.append(("grpc.ssl_target_name_override", name))
    channel = grpc.aio.secure_channel(target, authority, options)
    return channel, (("authorization", f"Bearer {token}"),)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_CREDENTIAL_BYTES + 1)
    if len(data) > MAX_CREDENTIAL_BYTES:
        raise OSError(0, f"it is larger than {MAX_CREDENTIAL_BYTES >> 20} MiB", str(path))
    return data


def result_of(code: grpc.StatusCode, details: str) -> Result:
    if code is grpc.StatusCode.OK:
        return Result(Ending.EXPIRED)
    if code is not grpc.StatusCode.UNAVAILABLE:
        ending = Ending.REFUSED if code in _REFUSALS else Ending.UNAVAILABLE
        return Result(ending, f"{details} ({code.name})")
    if details == limits.NOT_LEADER:
        return Result(Ending.NO_LEADER, details)
    if details == limits.ANOTHER_LEADS:
        return Result(Ending.ANOTHER_LEADS, details)
    return Result(Ending.UNAVAILABLE, _in_plain_words(details))


def _in_plain_words(details: str) -> str:
    # gRPC's own text holds addresses and counters that differ from one try to the next.
    for sign, plain in (
        ("Connection refused", "connection refused; check that the master runs"),
        ("CERTIFICATE_VERIFY_FAILED", "its certificate is not signed by the CA in --ca-file"),
        ("Hostname Verification", "its certificate is for another name; set --server-name"),
        ("andshake", "the TLS handshake failed; if that lasts, check --insecure on both ends"),
        ("failed to connect", "cannot connect; check the network, and --insecure on both ends"),
    ):
        if sign in details:
            return plain
    return details
