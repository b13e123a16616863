"""Keeping what a daemon never uses out of its memory. For a process of its own only."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec

_M_ARENA_MAX = -8
# False entries in `sys.modules`. docs/performance.md lists them all, with what they save.
# OpenSSL: gRPC has its own TLS, and most Pythons their own SHA-256.
HIDDEN_FROM_AGENT = ("_hashlib", "ssl")
# Its __init__ only imports the blocking client, and we use the one for asyncio.
EMPTIED_IN_DAEMONS = "kubernetes"


def slim(command: str) -> None:
    if command in ("check", "why"):
        # They read once, print and end, so there is nothing for the collector to find.
        gc.disable()
    if command == "agent":
        _use_one_heap()
    if command == "agent" and (find_spec("_sha2") or find_spec("_sha256")):
        for name in HIDDEN_FROM_AGENT:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    if command in ("master", "placer") and (spec := find_spec(EMPTIED_IN_DAEMONS)):
        sys.modules.setdefault(EMPTIED_IN_DAEMONS, module_from_spec(spec))


def import_aiohttp_without_cas() -> None:
    """aiohttp reads the system's CAs twice as it is imported, for its default TLS contexts.

    Our one HTTP client brings its own context, which still reads them if the kubeconfig has no CA.
    """
    before = dict(os.environ)
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update(before)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules are never freed, so the collector need not search them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def trim_heap() -> None:
    """Give back the free pages that imports and a handshake leave. glibc would keep them."""
    import ctypes

    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def _use_one_heap() -> None:
    """glibc would keep a heap for each of gRPC's threads."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
