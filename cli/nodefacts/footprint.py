"""Keeping what a daemon never uses out of its memory. For a process of its own only."""

import ctypes
import sys
from importlib.util import find_spec, module_from_spec

_M_ARENA_MAX = -8


def slim(command: str) -> None:
    # glibc would keep a heap for each of gRPC's threads.
    if command == "agent" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
    # OpenSSL is a tenth of the agent. gRPC has its own TLS, and most Pythons their own SHA-256.
    if command == "agent" and (find_spec("_sha2") or find_spec("_sha256")):
        for name in ("_hashlib", "_ssl"):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # The package's __init__ only imports the blocking client, and we use the one for asyncio.
    if command in ("master", "placer") and (spec := find_spec("kubernetes")):
        sys.modules.setdefault("kubernetes", module_from_spec(spec))
