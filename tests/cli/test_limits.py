"""Input past a limit is refused by that limit, in one line, by a process with 2 GB of memory."""

import io
import os
import resource
import subprocess
import tarfile

import pytest

from nodefacts_fakes.cluster.processes import nodefacts
from tests.support.common import match, rule_manifest
from tests.support.machines import write

MERGES = "a: &m {{{}}}\nb: {{<<: [{}]}}\n".format(
    ", ".join(f"k{number}: v" for number in range(10_000)), ", ".join(["*m"] * 17_000)
)
LAUGHS = "l0: &l0 [a]\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(40))
LONG_ALIASES = f"a: &t {'x' * 100_000}\nb: [{', '.join(['*t'] * 30_000)}]\n"


def refusal(*arguments, status=2, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = list(map(str, nodefacts(*arguments)))
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("command", "text", "limit"),
    [
        pytest.param("labels --fake=cpu --config", MERGES, "100,000 values", id="merge-keys"),
        pytest.param("labels --fake=cpu --rules", LAUGHS, "100,000 values", id="nested-aliases"),
        pytest.param("labels --gpus", LONG_ALIASES, "100,000 values", id="aliases-of-long-text"),
        pytest.param("check --kubeconfig", MERGES, "100,000 values", id="kubeconfig"),
        pytest.param("check --from-file", "- " * 400_000, "100 levels", id="deep-yaml"),
        pytest.param("labels --facts", "[" * 400_000, "100 levels", id="deep-json"),
    ],
)
def test_yaml(command, text, limit, file):
    assert limit in refusal(*command.split(), file(text))


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("check --from-file -", "256 MiB"),
        ("check --from-file /dev/zero", "256 MiB"),
        ("why -f -", "256 MiB"),
        ("check --kubeconfig /dev/zero", "8 MiB"),
        ("labels --fake=cpu --rules /dev/zero", "8 MiB"),
    ],
)
def test_endless_input(command, limit):
    with open("/dev/zero") as zeros:  # noqa: PTH123
        assert limit in refusal(*command.split(), stdin=zeros)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
@pytest.mark.parametrize("depth", [100, 100_000])
def test_an_archive_with_a_very_deep_path(form, depth, tmp_path):
    with tarfile.open(tmp_path / "deep.tar.gz", "w:gz", format=form) as archive:
        archive.addfile(tarfile.TarInfo("sys/" + "a/" * depth + "f"), io.BytesIO())
    assert "or 64 parts" in refusal("labels", "--root", tmp_path / "deep.tar.gz")


def test_a_template_process_that_cannot_start_is_one_error(tmp_path, file):
    broken = write(tmp_path / "site", {"gotpl.py": "raise ImportError('gotpl is damaged')"})
    rule = {
        "name": "t",
        "labelsTemplate": "a=b",
        "matchFeatures": match("kernel.version", major="Exists"),
    }
    flags = ("--fake=cpu", "--rules", file(rule_manifest("r", rule)))
    line = refusal("labels", *flags, status=1, env=os.environ | {"PYTHONPATH": str(broken)})
    assert "cannot start the template process: ImportError: gotpl is damaged" in line
