"""A program that was written against the release finds its modules, names and arguments today."""

import ast
import json
import os
import subprocess
import sys
from importlib import import_module

import pytest

from nodefacts_core.moved.table import MODULES
from tests.release import surface
from tests.support.common import ROOT
from tests.support.release import install_release

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    env = os.environ | install_release(tmp_path_factory.mktemp("release"))
    return json.loads(subprocess.check_output([sys.executable, "-P", surface.__file__], env=env))


def broken_calls(old, new):
    """How a call that fitted the old parameters can fail with the new ones."""
    by_name = {one["name"]: one for one in new}
    for position, one in enumerate(old):
        name = one["name"]
        if name not in by_name:
            yield f"the parameter {name} is gone"
        elif one["kind"] in POSITIONAL and new[position : position + 1] != [by_name[name]]:
            yield f"the parameter {name} has moved"
        elif one["kind"] != by_name[name]["kind"] and one["kind"] != "KEYWORD_ONLY":
            yield f"the parameter {name} is passed in another way"
    was_required = {one["name"] for one in old if one["required"]}
    for one in new:
        if one["required"] and one["kind"] not in VARIADIC and one["name"] not in was_required:
            yield f"the parameter {one['name']} is required"


def differences(old, new):
    if old["kind"] == "value":
        return
    if old["kind"] != new["kind"]:
        yield f"it was a {old['kind']}, and is a {new['kind']}"
    yield from broken_calls(old["parameters"], new["parameters"])
    for name, parameters in old["members"].items():
        if name not in new["members"]:
            yield f"the member {name} is gone"
        elif parameters and new["members"][name]:
            yield from (f"{name}: {one}" for one in broken_calls(parameters, new["members"][name]))


def test_every_public_name_is_there_and_takes_the_same_calls(released):
    faults = set()
    for path, names in released.items():
        module = import_module(path)
        for name, old in names.items():
            if not hasattr(module, name):
                faults.add(f"{path} has lost {name}; add it to nodefacts_core/moved/table.py")
            else:
                new = surface.describe(getattr(module, name))
                faults.update(f"{name}: {one}" for one in differences(old, new))
    assert len(released) > 200
    assert not faults, "\n".join(sorted(faults))


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(
            "import nodefacts_master.kube.api as old, nodefacts_runtime.kube.client as new; "
            "assert old is new and new.__spec__.name == new.__name__",
            id="a-moved-module-is-the-same-module",
        ),
        pytest.param(
            "import nodefacts_master.placer.run; nodefacts_master.placer.run.run_placer",
            id="dotted-access",
        ),
        pytest.param(
            "from nodefacts_core import derive, facts, node, plan, policy, wanted\n"
            "from nodefacts_core.rules.engine import Engine\n"
            "made = derive.derive(node.Node(), facts.Facts(), policy.Policy(), Engine(None), 0)\n"
            "assert isinstance(made, wanted.Wanted) and not made.hold(('labels', 'a'), 'why')\n"
            "assert plan.plan(made).settles(made.node)",
            id="old-names-and-members",
        ),
        pytest.param(
            "from nodefacts_core.facts import *; Facts, Section, ok",
            id="a-star-from-a-module-that-became-a-package",
        ),
        pytest.param(
            "from nodefacts_core.wanted import *; Wanted", id="a-star-and-a-renamed-class"
        ),
        pytest.param(
            "import nodefacts_core.plan as plan; assert not hasattr(plan, 'no_such_name')",
            id="other-names-are-still-errors",
        ),
        pytest.param("from bench.stage import Stage, stage", id="bench"),
    ],
)
def test_old_imports_in_a_fresh_process(program):
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_nothing_here_imports_from_an_old_path():
    """mypy finds an old name, since it knows nothing of the table. It does not read the tests."""
    gone = {path for path in MODULES if path != import_module(path).__name__ or not MODULES[path]}
    used = set()
    for file in ROOT.glob("[!.]*/**/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                used.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                used.update([node.module], (f"{node.module}.{alias.name}" for alias in node.names))
    assert "nodefacts_core.planning.plan" in used
    assert not used & gone
