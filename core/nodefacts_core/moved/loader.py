"""An import hook that answers for what the table of moves lists.

An old module is the present module itself, not a copy, so patching either patches both.
The table is read only when an import would otherwise fail, so our own daemons never hold it.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from types import ModuleType
from typing import Any

from nodefacts_core.moved.members import MEMBERS

PACKAGES = (
    "bench",
    "nodefacts",
    "nodefacts_agent",
    "nodefacts_core",
    "nodefacts_fakes",
    "nodefacts_master",
    "nodefacts_placer",
    "nodefacts_proto",
    "nodefacts_runtime",
)


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, dot, _ = name.partition(".")
        if not dot or package not in PACKAGES:
            return None
        if spec := PathFinder.find_spec(name, path):
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = _WithOldNames(name, spec.loader.path)
            return spec
        from nodefacts_core.moved.table import MODULES

        if name not in MODULES:
            return None
        if (present := MODULES[name]) is None:
            return ModuleSpec(name, None, is_package=True)
        return ModuleSpec(name, _Alias(present))  # type: ignore[arg-type]


class _Alias:
    def __init__(self, present: str) -> None:
        self._present = present

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives what is in sys.modules once the loader has run.
        sys.modules[module.__name__] = import_module(self._present)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).setdefault("__getattr__", partial(_old_name, module))
        for class_name, members in MEMBERS.get(module.__name__, {}).items():
            for old, present in members.items():
                setattr(getattr(module, class_name), old, _alias_of(present))


def _old_name(module: ModuleType, name: str) -> Any:
    if name == "__all__":
        return _star(module)
    if not _is_asked_by_import(module, name) and (location := _location(module, name)):
        home, _, attribute = location.partition(":")
        return getattr(import_module(home), attribute) if attribute else import_module(home)
    message = f"module {module.__name__!r} has no attribute {name!r}"
    raise AttributeError(message, name=name, obj=module)


def _is_asked_by_import(module: ModuleType, name: str) -> bool:
    """Python asks a module for its `__path__`, and a package for a submodule before loading it."""
    if name.startswith("__"):
        return True
    folders = vars(module).get("__path__")
    return bool(folders and PathFinder.find_spec(name, folders))


def _location(module: ModuleType, name: str) -> str | None:
    from nodefacts_core.moved.table import MODULES, NAMES

    path, is_package = module.__name__, "__path__" in vars(module)
    if location := NAMES.get(f"{path}:{name}"):
        return location
    # A package is asked for an old submodule before that is imported, so it must not guess.
    if not is_package and name in NAMES:
        return NAMES[name]
    # A module that has become a package gives the names of the file that it was moved to.
    if (present := MODULES.get(path)) and not name.startswith("_"):
        return f"{present}:{name}"
    return None


def _star(module: ModuleType) -> list[str]:
    """What `from module import *` gives."""
    from nodefacts_core.moved.table import MODULES, NAMES

    prefix = f"{module.__name__}:"
    names = [name for name in vars(module) if not name.startswith("_")]
    names += [key.removeprefix(prefix) for key in NAMES if key.startswith(prefix)]
    if present := MODULES.get(module.__name__):
        names += _star(import_module(present))
    return names


def _alias_of(path: str) -> property:
    *owners, last = path.split(".")

    def assign(instance: object, value: object) -> None:
        for owner in owners:
            instance = getattr(instance, owner)
        setattr(instance, last, value)

    return property(attrgetter(path), assign)
