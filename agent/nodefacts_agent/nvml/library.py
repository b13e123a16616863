"""Finding the NVML library. It is looked for every round, since a driver may arrive any time."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree

NAME = "libnvidia-ml.so.1"
# The GPU Operator's driver container, GKE's installer, Talos's extension, and the host itself.
DRIVER_ROOTS = ("/run/nvidia/driver", "/home/kubernetes/bin/nvidia", "/usr/local/glibc", "/")
_TRIPLET = f"{os.uname().machine}-linux-gnu"
_FOLDERS = (
    *("usr/lib64", f"usr/lib/{_TRIPLET}", "lib64", f"lib/{_TRIPLET}"),
    *("usr/lib", "usr/local/lib", "usr/lib/wsl/lib"),
)


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start a probe. The timeout in seconds becomes its first argument."""

    module: str
    arguments: Sequence[str] = ()
    stdin: bytes = b""

    def command(self, timeout: float) -> list[str]:
        return [sys.executable, "-P", "-m", self.module, str(timeout), *self.arguments]


# Takes the host and whether PCI shows a GPU. None means that there is no NVML to ask.
Finder = Callable[[Host, bool], Launch | None]


def real_nvml(driver_roots: Sequence[str] = DRIVER_ROOTS) -> Finder:
    def find(host: Host, has_gpu: bool) -> Launch | None:
        libraries = list(dict.fromkeys(_under_roots(host, driver_roots)))
        # The bare name asks the loader. That costs a process, so a node with no sign of a GPU skips
        # it.
        if host.live and (has_gpu or _beside_us()):
            libraries.insert(0 if os.environ.get("LD_LIBRARY_PATH") else len(libraries), NAME)
        return Launch("nodefacts_agent.nvml.probe", libraries) if libraries else None

    return find


def _under_roots(host: Host, driver_roots: Sequence[str]) -> Iterator[str]:
    if not isinstance(host.tree, DiskTree):
        return
    in_use = []
    with suppress(OSError):
        ready = host.read("run/nvidia/validations/driver-ready")
        in_use = re.findall(r"^NVIDIA_DRIVER_ROOT=[\"']?([^\s\"']+)", ready, flags=re.MULTILINE)
    for root in (*in_use, *driver_roots):
        with suppress(OSError):
            # An absolute link inside a driver container means that container's root.
            top = host.tree.root / host.resolve(root.strip("/"))
            inner = Host(DiskTree(top))
            for path in (f"{folder}/{NAME}" for folder in _FOLDERS):
                if inner.is_file(path):
                    yield str(top / inner.resolve(path))


def _beside_us() -> bool:
    """Whether our own file system has the library, as it does under the NVIDIA runtime."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *(f"/{f}" for f in _FOLDERS)]
    return any(os.access(Path(folder, NAME), os.R_OK) for folder in folders if folder)
