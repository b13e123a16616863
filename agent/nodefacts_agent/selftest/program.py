"""Running nvidia-smi on the library that the probe loads. Every question only reads."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.recordings.fields import DRIVER_FIELDS, FIELDS, PCI_FIELDS, key_of
from nodefacts_agent.recordings.smi import Smi
from nodefacts_core.base.errors import Failure
from nodefacts_core.base.text import decode

_NAME = "nvidia-smi"
# These are below the driver's root, which is some folder above the library.
_FOLDERS = (".", "bin", "usr/bin", "usr/local/bin")
_INSTEAD = "run `nvidia-smi -q` where it works, and give its output to --recording"


def ask_smi(host: Host, libraries: Sequence[str], timeout: float) -> tuple[Smi, list[str]]:
    """Return what it has said, and a note for each question that it did not answer in full."""
    # The bare name stands for our own loader, which nvidia-smi shares.
    library = next((Path(path) for path in libraries[:1] if "/" in path), None)
    beside = _beside(host, library) if library else ()
    if not (program := next(iter(beside), None) or shutil.which(_NAME)):
        raise Failure(f"{_NAME} is neither beside the driver's library nor on PATH; {_INSTEAD}")
    # In a pod the library's folder also has the host's C library, so it cannot go on the path.
    environment = os.environ | {"LC_ALL": "C"} | ({"LD_PRELOAD": str(library)} if library else {})
    smi, notes = Smi(), []

    def ask(*arguments: str) -> str:
        first, *_ = " ".join(arguments).partition("=")
        try:
            ran = subprocess.run(
                [program, *arguments], capture_output=True, timeout=timeout, env=environment
            )
        except OSError as error:
            raise Failure(f"cannot run {program}: {error.strerror}; {_INSTEAD}") from None
        except subprocess.TimeoutExpired:
            raise Failure(
                f"`{_NAME} {first}` gave no answer in {timeout:g}s; see the kernel log"
            ) from None
        if ran.returncode < 0:
            notes.append(f"`{_NAME} {first}` has crashed: {signal.strsignal(-ran.returncode)}")
        elif ran.returncode:
            notes.append(f"`{_NAME} {first}` ended with the status {ran.returncode}")
        return decode(ran.stdout)

    columns = ",".join(_columns(ask("--help-query-gpu")))
    table = [(f"--query-gpu={columns}", "--format=csv")] if columns else []
    for arguments in (*table, ("-q",), ("-L",), ("nvlink", "-s"), ("nvlink", "-e")):
        smi.read(ask(*arguments), f"the output of {_NAME}")
    return smi, notes


def _beside(host: Host, library: Path) -> Iterator[str]:
    if not isinstance(host.tree, DiskTree):
        return
    for above in library.relative_to(host.tree.root).parents:
        for folder in _FOLDERS:
            with suppress(OSError):
                if host.is_file(path := f"{above}/{folder}/{_NAME}"):
                    yield str(host.tree.on_disk(host.place(path)))


def _columns(help_text: str) -> Iterator[str]:
    """One column that this nvidia-smi lacks would fail the whole question."""
    wanted = {key for one in (*FIELDS, *PCI_FIELDS, *DRIVER_FIELDS) for key in one.keys}
    for line in re.findall(r'^"[\w.]+".*', help_text, re.MULTILINE):
        names = re.findall(r'"([\w.]+)"', line)
        yield from [name for name in names if key_of(name) in wanted][:1]
