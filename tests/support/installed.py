"""nodefacts as a user installs it, with the checkout out of sight."""

import re
import shlex
import shutil
import site
import subprocess
import sys

from tests.support.common import ROOT


def output_of(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def pip_install(target, venv):
    """The dependencies are borrowed, to need no network.

    A borrowed folder's own .pth files are not read, so the checkout stays out of sight.
    """
    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    flags = ("-q", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    output_of(venv / "bin/python", "-m", "pip", "install", *flags, target)
    return venv


def installed_from(source, folder):
    """`source` is `wheel` or `git`. Returns the environment."""
    copy = folder / "copy"
    left_out = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=left_out)
    shutil.rmtree(copy / "tests")
    if source == "wheel":
        output_of(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=copy)
        (target,) = folder.glob("*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
            output_of("git", *step, cwd=copy)
        target = f"git+{copy.as_uri()}"
    venv = pip_install(target, folder / "venv")
    shutil.rmtree(copy)
    return venv


class Deployment:
    """The files that `nodefacts chart .` writes in an empty folder, and what it prints."""

    def __init__(self, venv, folder, repository):
        folder.mkdir()
        self.folder = folder
        command = (venv / "bin/nodefacts", "chart", ".", f"--image={repository}")
        self._printed = output_of(*command, cwd=folder).replace("\\\n", " ")

    def arguments_of(self, start):
        """Returns the words after the program's name, in the printed command that starts so."""
        _, *arguments = shlex.split(re.search(f"(?m)^  {start} .*", self._printed)[0])
        return arguments
