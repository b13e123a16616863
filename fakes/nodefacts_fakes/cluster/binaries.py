"""Finding etcd, helm and the Kubernetes programs, and fetching them once if they are missing."""

import asyncio
import fcntl
import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nodefacts_core.base.errors import Failure

log = logging.getLogger(__name__)

KUBERNETES = "1.34"
_PACKAGES = (
    f"kubernetes-server {KUBERNETES}.*",
    f"kubernetes-client {KUBERNETES}.*",
    "kubernetes-helm",
    "etcd",
)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodefacts"


def binary(name: str) -> Path:
    places = (os.environ.get("KUBEBUILDER_ASSETS", ""), os.environ.get("PATH", ""))
    if found := shutil.which(name, path=os.pathsep.join(filter(None, places))):
        return Path(found)
    return _installed(f"kubernetes-{KUBERNETES}", _PACKAGES) / "bin" / name


def helm(major: int) -> Path:
    """Return a Helm of this major version, since the chart must work with each."""
    return _installed(f"helm-{major}", [f"kubernetes-helm {major}.*"]) / "bin/helm"


def python(version: str) -> Path:
    """Return a Python of this version, so that the tests can run on it."""
    return _installed(f"python-{version}", [f"python {version}.*"]) / "bin/python"


def _installed(folder: str, packages: Sequence[str]) -> Path:
    prefix = cache_folder() / folder
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            log.info("fetching %s into %s", ", ".join(packages), prefix)
            # In a thread, since the caller may be inside an event loop.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _fetch(prefix, packages)).result()
            (prefix / "complete").touch()
    return prefix


async def _fetch(prefix: Path, packages: Sequence[str]) -> None:
    otherwise = "put etcd and the Kubernetes programs on PATH or in KUBEBUILDER_ASSETS"
    try:
        import rattler
    except ImportError:
        raise Failure(
            f"no control plane was found; `pip install py-rattler`, or {otherwise}"
        ) from None
    try:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise Failure(
            f"cannot fetch the control plane: {cause}; check the network, or {otherwise}"
        ) from None
