"""What commands and an installation cost, beside the release's."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from bench.ours import Figures
from bench.release import RELEASE, release_environment
from nodefacts_core.base.errors import Failure
from nodefacts_fakes.cluster.nodes import node_manifest
from nodefacts_fakes.cluster.processes import nodefacts
from nodefacts_fakes.hardware.catalog import description

NODES = 5000
_ROOT = Path(__file__).parent.parent
_POD = {
    "kind": "Pod",
    "metadata": {"name": "trainer"},
    "spec": {"nodeSelector": {"nvidia.com/gpu.count": "8"}, "containers": [{"name": "main"}]},
}


def measure() -> Figures:
    """Each figure but the bug report's is this version's over the release's."""
    with TemporaryDirectory(prefix="nodefacts-bench-") as name:
        folder = Path(name)
        return _reports(folder) | _installations(folder) | _bug_report(folder)


def _cpu(command: Sequence[object], folder: Path, env: Mapping[str, str]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, words = spent(), list(map(str, command))
    done = subprocess.run(words, cwd=folder, env={**os.environ, **env}, capture_output=True)
    if done.returncode:
        raise Failure(f"{' '.join(words)} failed: {(done.stdout + done.stderr).decode()[-500:]}")
    return spent() - before


def _bug_report(folder: Path) -> Figures:
    """A flood of a program's Xids, which all differ, is what makes a real report large."""
    line = "[{0:12.6f}] NVRM: Xid (PCI:0000:00:06): 13, pid={1}, name=python3, "
    line += "Graphics Exception on GPC 0\n"
    log = "".join(line.format(number / 100, number) for number in range(1_000_000))
    smi = (_ROOT / "tests/cases/real/h200/q.txt").read_text()
    parts = ("Start of NVIDIA bug report log file.", f"dmesg:\n\n{log}", f"nvidia-smi\n\n{smi}")
    (path := folder / "nvidia-bug-report.log").write_text(f"\n{'_' * 44}\n\n".join(parts))
    return {"report": _cpu(nodefacts("health", f"--recording={path}"), folder, {})}


def _node(name: str, labels: Mapping[str, str]) -> dict[str, Any]:
    """With a kubelet's list of images."""
    node = node_manifest(name, description("h100"))
    node["metadata"]["labels"] |= labels
    node["status"]["images"] = [
        {"names": [f"registry.example/team/image-{number}@sha256:{number:064}"], "sizeBytes": 10**9}
        for number in range(20)
    ]
    return node | {"apiVersion": "v1", "kind": "Node"}


def _reports(folder: Path) -> Figures:
    shown = subprocess.check_output(list(map(str, nodefacts("labels", "--fake=h100", "-ojson"))))
    labels = json.loads(shown)["labels"]
    items = [_node(f"n{number}", labels) for number in range(NODES)]
    (folder / "nodes.json").write_text(json.dumps({"kind": "List", "items": items}, indent=4))
    (folder / "pod.json").write_text(json.dumps(_POD))
    versions: tuple[dict[str, str], ...] = ({}, release_environment(folder / "release"))
    figures = {}
    for name, flags in {"check": (), "why": ("-f", "pod.json")}.items():
        command = nodefacts(name, "--from-file=nodes.json", *flags)
        ours, theirs = (median(_cpu(command, folder, env) for _ in range(3)) for env in versions)
        figures[name] = ours / theirs
    return figures


def _installations(folder: Path) -> Figures:
    demos, sizes = [], []
    for commit in ("HEAD", RELEASE):
        clone = folder / f"clone-{commit}"
        _cpu(("git", "clone", "--quiet", _ROOT, clone), folder, {})
        _cpu(("git", "checkout", "--quiet", commit), clone, {})
        cold = {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1", "MAKEFLAGS": ""}
        demos.append(_cpu(("make", "demo"), clone, cold))
        sizes.append(_image_packages(clone))
    (our_demo, their_demo), (our_size, their_size) = demos, sizes
    return {"demo": our_demo / their_demo, "image": our_size / their_size}


def _image_packages(clone: Path) -> int:
    """In bytes, after the steps of the Containerfile. pip itself is not counted."""
    place = clone / "image"
    python = place / "bin/python"
    _cpu((sys.executable, "-m", "venv", "--without-pip", place), clone, {})
    install = ("-m", "uv", "pip", "install", "--compile-bytecode", "--constraint=constraints.txt")
    _cpu((sys.executable, *install, f"--python={python}", "."), clone, {})
    if (clone / "deploy/prune.py").exists():
        _cpu((python, "deploy/prune.py"), clone, {})
    return sum(file.stat().st_size for file in (place / "lib").rglob("*") if file.is_file())
