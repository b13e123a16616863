"""Prometheus and promtool, from PATH or else from Debian's package, which is only unpacked."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from nodefacts_fakes.cluster.binaries import cache_folder


def program(name):
    if found := shutil.which(name):
        return found
    unpacked = cache_folder() / "debian-prometheus"
    if not unpacked.exists():
        if not shutil.which("apt-get"):
            pytest.skip(f"{name} is not on PATH, and there is no apt-get to fetch it")
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=unpacked.parent) as draft:
            # From Debian 13 on, promtool has a package of its own.
            for package in ("prometheus", "promtool"):
                subprocess.run(
                    ["apt-get", "download", package], cwd=draft, check=package == "prometheus"
                )
            for archive in Path(draft).glob("*.deb"):
                subprocess.run(["dpkg", "-x", archive, f"{draft}/files"], check=True)
            Path(draft, "files").rename(unpacked)
    return unpacked / "usr/bin" / name
