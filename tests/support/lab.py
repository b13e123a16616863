"""`nodefacts lab`, run as a user runs it."""

import base64
import json
import signal
from contextlib import contextmanager
from types import SimpleNamespace

from nodefacts_fakes.cluster.processes import Process, nodefacts
from tests.support.kube import Kube


@contextmanager
def running_lab(command, folder):
    """Yields the process once it has said that it is ready. Ctrl-C must then end it cleanly."""
    log = folder.parent / "lab.log"
    log.unlink(missing_ok=True)
    process = Process(command, log)
    kubeconfig = folder / "kubeconfig"
    try:
        process.wait_until(lambda: kubeconfig.exists() and "export KUBECONFIG" in process.output)
        yield process
    finally:
        status = process.stop(signal.SIGINT)
    assert (status, kubeconfig.exists()) == (0, False), process.output


@contextmanager
def lab(folder, *flags):
    with running_lab(nodefacts("lab", "--dir", folder, *flags), folder):
        kubeconfig = folder / "kubeconfig"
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
