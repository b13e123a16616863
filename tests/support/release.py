"""The released version, installed from git beside this one."""

import os
import subprocess
import sys

import pytest

from nodefacts_fakes.cluster.processes import nodefacts
from tests.support.common import ROOT

FIRST_RELEASE, LAST_RELEASE = "7c8bb61", "7535530"


def install_release(folder, release):
    """Returns the environment in which `python -m nodefacts` is the release. Source is in `src`."""
    archive = folder / "release.tar"
    try:
        command = ["git", "-C", ROOT, "archive", "--prefix=src/", "-o", archive, release]
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"the git history of this checkout does not have the release {release}")
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    flags = (
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        folder / "lib",
    )
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, folder / "src"], check=True)
    return {"PYTHONPATH": str(folder / "lib")}


def run_old(old, *arguments):
    command = list(map(str, nodefacts(*arguments)))
    return subprocess.check_output(command, env=os.environ | old, text=True)
