"""The readers of host files. Every module in or below this folder with `readers` is a source.

NVML has its own path, since it needs a child process.
"""

from importlib import import_module
from pkgutil import walk_packages

from nodefacts_agent.sources.base import Source

_MODULES = (import_module(found.name) for found in walk_packages(__path__, f"{__name__}."))
FILE_SOURCES: list[Source] = [module.readers for module in _MODULES if hasattr(module, "readers")]
