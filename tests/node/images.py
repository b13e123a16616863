"""The guest's files and the container images, made here from Debian's packages. Needs root."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tomllib

from nodefacts_core.version import VERSION
from nodefacts_fakes.cluster.binaries import cache_folder
from tests.support.common import ROOT

GUEST_SUITE = "bookworm"
# The image's base is the Debian release that has the Containerfile's own Python.
PYTHON = re.search(r"BASE=python:([0-9.]+)", (ROOT / "deploy/Containerfile").read_text())[1]
BASE_SUITE = {"3.11": "bookworm", "3.13": "trixie"}[PYTHON]
REPOSITORY, BUSYBOX = "localhost/team/nodefacts", "localhost/busybox:test"
IMAGE = f"{REPOSITORY}:{VERSION}"
_BASE = "python3,python3-venv,libudev1"
_GUEST = (
    "linux-image-cloud-amd64,initramfs-tools,kmod,iproute2,iptables,conntrack,containerd,runc,"
    "containernetworking-plugins,busybox-static,lldpd"
)


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), check=True, cwd=cwd)


def _debian(suite, packages):
    """A root file system. It takes minutes, so it is kept."""
    root = cache_folder() / f"{suite}-{hashlib.sha256(packages.encode()).hexdigest()[:8]}"
    if not root.with_suffix(".complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.parent.mkdir(parents=True, exist_ok=True)
        mirror = filter(None, [os.environ.get("DEBIAN_MIRROR")])
        run("debootstrap", "--variant=minbase", f"--include={packages}", suite, root, *mirror)
        shutil.rmtree(root / "var/cache/apt/archives")
        root.with_suffix(".complete").touch()
    return root


def guest_root():
    return _debian(GUEST_SUITE, _GUEST)


def build_images(folder, deployment, out):
    """Leaves an archive of each image in `out`."""
    # These settings need no daemon, no overlay file system and no user namespace.
    buildah = (
        "buildah",
        "--storage-driver=vfs",
        f"--root={folder}/store",
        f"--runroot={folder}/run",
    )

    def from_files(name, source, target, *settings):
        run(*buildah, "from", "--name=draft", "scratch")
        run(*buildah, "copy", "--quiet", "draft", source, target)
        run(*buildah, "config", *settings, "draft")
        run(*buildah, "commit", "--quiet", "--rm", "draft", name)

    from_files("localhost/base", _debian(BASE_SUITE, _BASE), "/", "--env=PIP_NO_INDEX=1")
    busybox = guest_root() / "bin/busybox"
    from_files(BUSYBOX, busybox, "/busybox", '--entrypoint=["/busybox", "sleep", "inf"]')
    build, *arguments = deployment.arguments_of("podman build")
    _add_wheels(deployment.folder / arguments[-1])
    flags = ("--isolation=chroot", "--build-arg=BASE=localhost/base")
    run(*buildah, build, *flags, *arguments, cwd=deployment.folder)
    out.mkdir(parents=True)
    for index, name in enumerate((IMAGE, BUSYBOX)):
        run(*buildah, "push", "--quiet", name, f"docker-archive:{out}/{index}.tar:{name}")
    shutil.rmtree(folder / "store")


def _add_wheels(folder):
    """With these in its context, the build needs no network."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = (*project["build-system"]["requires"], *project["project"]["dependencies"])
    flags = (f"--python-version={PYTHON}", "--only-binary=:all:", f"--dest={folder}/wheels")
    run(
        sys.executable, "-m", "pip", "download", "-qq", *flags, f"-c{ROOT}/constraints.txt", *needed
    )
