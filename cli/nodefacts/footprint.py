"""Keeping a daemon small and quiet. Only a process that runs one command may use this."""

import gc
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_M_ARENA_MAX = -8
_PR_SET_TIMERSLACK = 29
_ONE_SECOND_IN_NS = 10**9
_TURN_OF_A_THREAD = 0.0002
# Hiding OpenSSL from the agent saves about 5 MB. That is safe, since gRPC has its own TLS, and
# most Pythons their own SHA-256.
HIDDEN_FROM_AGENT = ("_hashlib", "ssl")


def slim(command: str) -> None:
    if command in ("check", "faults", "report", "why"):
        # They read once, print and end, so there is nothing for the collector to find.
        gc.disable()
    if command in ("agent", "master"):
        # glibc would keep a heap for each of gRPC's threads.
        _call_libc("mallopt", _M_ARENA_MAX, 1)
    if command == "master":
        # After each system call the event loop waits this long for a thread that computes. A
        # fault needs many such calls, so the wait is shorter than Python's 5 ms.
        sys.setswitchinterval(_TURN_OF_A_THREAD)
    if command == "agent" and (find_spec("_sha2") or find_spec("_sha256")):
        for name in HIDDEN_FROM_AGENT:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules are never freed, so the collector need not search them, now or later."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


async def with_lax_grpc_timers(work: Awaitable[None]) -> None:
    """Let the kernel wake gRPC's threads up to a second late, and so together.

    Three of them look at the clock every second, which is most of what an idle agent costs.
    Messages are not delayed, since they wake a thread at once.
    """
    # Imported here, since every command loads this module and most need no gRPC.
    import grpc

    # A thread inherits its starter's slack. gRPC starts its threads with the first channel, and
    # keeps them while one is open. This one never connects.
    _set_timer_slack(_ONE_SECOND_IN_NS)
    unused_channel = grpc.aio.insecure_channel("127.0.0.1:1")
    _set_timer_slack(0)
    async with unused_channel:
        await work


def _set_timer_slack(nanoseconds: int) -> None:
    """This affects only the calling thread. 0 gives that its default again."""
    _call_libc("prctl", _PR_SET_TIMERSLACK, nanoseconds)


def trim_heap() -> None:
    """Give back the free pages that imports and a handshake leave. glibc would keep them."""
    _call_libc("malloc_trim", 0)


def _call_libc(name: str, *arguments: int) -> None:
    """A function that this C library lacks is skipped."""
    # Imported here, since every command loads this module and only the daemons need ctypes.
    import ctypes

    if function := getattr(ctypes.CDLL(None), name, None):
        function(*map(ctypes.c_long, arguments))
