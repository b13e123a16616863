"""`nodefacts lab`, run as a user runs it."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from nodefacts_fakes.cluster.processes import Process, nodefacts
from tests.support.common import ROOT
from tests.support.kube import Kube


@contextmanager
def lab(folder, *flags):
    process = Process(nodefacts("lab", "--dir", folder, *flags), folder.parent / "lab.log")
    kubeconfig = folder / "kubeconfig"
    try:
        process.wait_until(kubeconfig.exists)
        config = json.loads(kubeconfig.read_text())
        server = config["clusters"][0]["cluster"]
        (folder / "ca").write_bytes(base64.b64decode(server["certificate-authority-data"]))
        token = config["users"][0]["user"]["token"]
        yield Kube(
            SimpleNamespace(
                url=server["server"],
                token=token,
                ca_file=folder / "ca",
                kubeconfig=kubeconfig,
                folder=folder,
            )
        )
    finally:
        status = process.stop(signal.SIGINT)
    assert (status, kubeconfig.exists()) == (0, False), process.output


def steps_in(page, start):
    """A page that starts the lab again has steps for each start. The first is 0."""
    parts = re.split(
        r"^nodefacts lab --dir .* --cluster", (ROOT / "docs" / page).read_text(), flags=re.M
    )
    for block in re.findall(r"```console\n(.*?)```", parts[start], re.S):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, end, shown = step.partition("\nEOF\n" if "<<EOF" in step else "\n")
            yield command + end, shown.strip("\n")


def paste(kube, commands, **variables):
    """Runs them in one shell, with no pause and no second try. Returns the output of each."""
    folder = kube.plane.folder
    path = os.pathsep.join((str(folder / "bin"), str(Path(sys.executable).parent), os.defpath))
    script = "\necho =====\n".join(command.rstrip("\n") for command in commands)
    said = subprocess.run(
        ["bash", "-c", script],
        cwd=folder.parent,
        env={"PATH": path, "HOME": str(folder.parent)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return [output.strip() for output in said.stdout.split("=====\n")]


def follow(kube, page, start=0):
    """Pastes a page's commands, and holds their output against the page. Returns their number."""
    steps = list(steps_in(page, start))
    commands = [command for command, _ in steps]
    outputs = paste(kube, commands, KUBECONFIG=str(kube.plane.kubeconfig))
    for (command, shown), output in zip(steps, outputs, strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert re.fullmatch(pattern, output, re.S), f"{command}\n{output}"
    return len(steps)
