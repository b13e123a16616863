"""Names, paths and waiting."""

import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from nodefacts.main import commands

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests/cases"
SHARED = ROOT.parent / "shared/cases"
F = "feature.node.kubernetes.io/"
N = "nvidia.com/"
OURS = "nodefacts.nfd.node.kubernetes.io/"
NFD = "nfd.node.kubernetes.io/"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason=f"others' recordings are not at {SHARED}"
)


def cli(*arguments, status=0, **options):
    """Run a command in this process. An exception that it lets through fails the test."""
    result = CliRunner().invoke(
        commands, list(map(str, arguments)), catch_exceptions=False, **options
    )
    assert result.exit_code in (status if isinstance(status, tuple) else (status,)), result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "-o", "json", status=status).stdout)


def refused(*arguments, status=2):
    """The one line with which a command refuses its input."""
    result = cli(*arguments, status=status)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def labels_of(*arguments):
    return cli_json("labels", *arguments)["labels"]


def under(prefix, labels):
    return {key: value for key, value in labels.items() if key.startswith(prefix)}


def problems_in(view):
    return "\n".join(f"{problem['subject']}: {problem['message']}" for problem in view["problems"])


def eventually(condition, describe=str, timeout=90):
    """Wait until a function returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            code = condition.__code__
            pytest.fail(
                f"still false after {timeout}s: {code.co_filename}:{code.co_firstlineno} "
                f"{describe()}"
            )
        time.sleep(pause := min(pause * 1.5, 0.15))
    return result


def match(feature, **expressions):
    """matchFeatures for one feature. A list means In, and a word an operator without values."""
    return [
        {
            "feature": feature,
            "matchExpressions": {
                name: {"op": "In", "value": how} if isinstance(how, list) else {"op": how}
                for name, how in expressions.items()
            },
        }
    ]


def rule_manifest(name, *rules):
    header = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule"}
    return json.dumps(header | {"metadata": {"name": name}, "spec": {"rules": rules}})


def is_a_version(label):
    return label.startswith(
        (N + "cuda.", F + "kernel-version.", F + "system-os_release.VERSION_ID")
    )
