"""The readers of host files. Every module here that has `READERS` is a source.

NVML has its own path, since it needs a child process.
"""

from importlib import import_module
from pkgutil import iter_modules

from nodefacts_agent.sources.base import Reader

_MODULES = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
READERS: tuple[Reader, ...] = tuple(
    reader for module in _MODULES for reader in vars(module).get("READERS", ())
)
