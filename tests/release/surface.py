"""Prints what a program can use of the nodefacts that is on the path, as JSON.

It runs as a script under the release, and is imported to describe the same names today.
"""

import ast
import inspect
import json
import pkgutil
import sys
from functools import cache
from importlib import import_module

PACKAGES = (
    "nodefacts",
    "nodefacts_agent",
    "nodefacts_core",
    "nodefacts_fakes",
    "nodefacts_master",
    "nodefacts_proto",
)


def is_public(name):
    return not name.startswith("_")


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("nodefacts")


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        {"name": one.name, "kind": one.kind.name, "required": one.default is one.empty}
        for one in found
    ]


@cache
def assigned_on_self(cls):
    if cls.__module__.endswith("_pb2"):
        return set()
    return {
        node.attr
        for node in ast.walk(ast.parse(inspect.getsource(cls)))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def instance_attributes(cls):
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names.update(vars(base).get("__annotations__", ()))
        names.update(assigned_on_self(base))
    return names


def members(cls):
    found = {}
    for name in filter(is_public, sorted({*dir(cls), *instance_attributes(cls)})):
        member = getattr(cls, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        found[name] = parameters(member) if is_method and is_ours(member) else []
    return found


def describe(value):
    if inspect.isclass(value) and is_ours(value):
        return {"kind": "class", "parameters": parameters(value), "members": members(value)}
    if inspect.isfunction(inspect.unwrap(value)) and is_ours(value):
        kind = "coroutine" if inspect.iscoroutinefunction(value) else "function"
        return {"kind": kind, "parameters": parameters(value), "members": {}}
    return {"kind": "value", "parameters": [], "members": {}}


def modules():
    for package in PACKAGES:
        yield package
        for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not found.name.endswith("__main__"):
                yield found.name


def names_in(module):
    """A package also has the submodules that happen to be loaded. Those are listed apart."""
    return [
        name
        for name, value in vars(module).items()
        if is_public(name) and getattr(value, "__name__", None) != f"{module.__name__}.{name}"
    ]


if __name__ == "__main__":
    surface = {}
    for path in modules():
        module = import_module(path)
        surface[path] = {name: describe(getattr(module, name)) for name in names_in(module)}
    json.dump(surface, sys.stdout)
