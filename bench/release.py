"""The released version, from git, to measure this one against."""

import subprocess
import sys
from pathlib import Path

from nodefacts_core.base.errors import Failure

RELEASE, LAST_RELEASE = "7c8bb61", "7535530"
_CHECKOUT = Path(__file__).resolve().parents[1]


def release_environment(folder: Path, commit: str = RELEASE) -> dict[str, str]:
    """The environment in which `python -m nodefacts` is the release."""
    archive = subprocess.run(["git", "-C", _CHECKOUT, "archive", commit], capture_output=True)
    if archive.returncode:
        raise Failure(f"the git history lacks the release {commit}; use a full clone")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    packages = [path.parents[1] for path in folder.glob("*/nodefacts*/__init__.py")]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], check=True)
    return {"PYTHONPATH": ":".join(map(str, packages))}
