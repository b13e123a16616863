"""The demo from an installation outside the checkout."""

import json
import shutil
import site
import subprocess
import sys

import pytest

from tests.support.common import ROOT, F, N, under


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(source, tmp_path):
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=copy)
        (target,) = tmp_path.glob("*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
            run("git", *step, cwd=copy)
        target = f"git+{copy.as_uri()}"
    # The dependencies are borrowed, to need no network. A path's own .pth files are not read,
    # so the checkout stays out of sight.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    flags = ("-q", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(venv / "bin/python", "-m", "pip", "install", *flags, target)
    shutil.rmtree(copy)
    where = run(
        venv / "bin/python", "-c", "import nodefacts_fakes as m; print(m.__file__)", cwd="/"
    )
    assert where.startswith(str(venv))
    page = "nodefacts/render/report_page"
    (installed,) = venv.glob(f"lib/*/site-packages/{page}")
    assert {one.name for one in installed.iterdir()} == {
        one.name for one in (ROOT / "cli" / page).iterdir()
    }

    if source == "git":
        assert "The master put its own labels back" in run(venv / "bin/nodefacts", "demo", cwd="/")
        return
    result = json.loads(run(venv / "bin/nodefacts", "demo", "-o", "json", cwd="/"))
    assert result["nodes"]["h100-1"][N + "gpu.product"] == "NVIDIA-H100-80GB-HBM3"
    assert under(N, result["nodes"]["cpu-1"]) == {}
    assert result["edit"]["after"] == {
        N + "gpu.count": "8",
        F + "pci-10de.present": "true",
        "team": "ml",
    }
