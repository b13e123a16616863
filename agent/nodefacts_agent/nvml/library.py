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
from nodefacts_agent.nvml.loader import NAME, expand, loader_folders

# The GPU Operator's validator writes this file once a driver works, and removes it as that goes.
VALIDATIONS, DRIVER_READY = "run/nvidia/validations", "driver-ready"
DRIVER_ROOTS = (
    "/run/nvidia/driver",  # The GPU Operator's driver container.
    "/home/kubernetes/bin/nvidia",  # GKE.
    "/var/lib/nvidia",  # Container-Optimized OS.
    "/usr/local/glibc",  # Talos.
    "/opt/nvidia/current",  # Flatcar.
    "/run/opengl-driver",  # NixOS.
    "/",
)
_TRIPLET = f"{os.uname().machine}-linux-gnu"
_FOLDERS = (
    *("usr/lib64", f"usr/lib/{_TRIPLET}", "lib64", f"lib/{_TRIPLET}"),
    *("usr/lib", "usr/local/lib", "usr/lib/wsl/lib", "lib", ""),
    # Bottlerocket, Jetson boards, and Debian's alternatives.
    "usr/lib/nvidia/tesla",
    *(f"usr/lib/{_TRIPLET}/{name}" for name in ("tegra", "nvidia", "nvidia/current")),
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
        libraries = list(dict.fromkeys(_libraries(host, driver_roots)))
        # The bare name asks our own loader. That costs a process, so it needs some sign of a GPU.
        if host.live and (has_gpu or _beside_us()):
            libraries.insert(0 if os.environ.get("LD_LIBRARY_PATH") else len(libraries), NAME)
        return Launch("nodefacts_agent.nvml.probe", libraries) if libraries else None

    return find


def places_searched(host: Host, driver_roots: Sequence[str]) -> str:
    if not isinstance(host.tree, DiskTree):
        return "A library cannot be loaded from an archive; unpack it, or give --gpus"
    roots = ", ".join(dict.fromkeys((*_roots_in_use(host), *driver_roots)))
    listed = "".join(f", /{folder}" for folder in loader_folders(host))
    return (
        f"Looked in and under {roots}, and where the host's ld.so.cache and ld.so.conf point"
        f"{listed[:300]}. --driver-root adds a folder"
    )


def _libraries(host: Host, driver_roots: Sequence[str]) -> Iterator[str]:
    """Yield the libraries' paths in our own file system, the likeliest first."""
    if not isinstance(host.tree, DiskTree):
        return
    for root in (*_roots_in_use(host), *driver_roots):
        if not root.strip("/"):
            for folder in loader_folders(host):
                yield from _library_in(host, folder)
        yield from _under(host, host.tree, root.strip("/"))
    for root in _flatcar_roots(host):
        yield from _under(host, host.tree, root)


def _roots_in_use(host: Host) -> list[str]:
    """Return the driver roots that the GPU Operator's validator has found."""
    with suppress(OSError):
        ready = host.read(f"{VALIDATIONS}/{DRIVER_READY}")
        return re.findall(r"^NVIDIA_DRIVER_ROOT=[\"']?([^\s\"']+)", ready, flags=re.MULTILINE)
    return []


def _flatcar_roots(host: Host) -> list[str]:
    """List /opt/nvidia/VERSION/KERNEL, with the version that the kernel has loaded first."""
    roots, loaded = [], ""
    with suppress(OSError):
        roots = expand(host, "opt/nvidia/[0-9]*/*")
        loaded = host.read("sys/module/nvidia/version")
    return sorted(roots, key=lambda root: (f"/{loaded}/" in root, root), reverse=True)


def _under(host: Host, tree: DiskTree, root: str) -> Iterator[str]:
    with suppress(OSError):
        if not host.is_folder(root):
            return
        # An absolute link means the root of the driver's container, or failing that the host's.
        inner = Host(DiskTree(tree.on_disk(host.resolve(root))))
        for folder in _FOLDERS:
            yield from _library_in(inner, folder) or _library_in(host, f"{root}/{folder}")


def _library_in(host: Host, folder: str) -> list[str]:
    path = f"{folder}/{NAME}".lstrip("/")
    with suppress(OSError):
        if isinstance(host.tree, DiskTree) and host.is_file(path):
            return [str(host.tree.on_disk(host.resolve(path)))]
    return []


def _beside_us() -> bool:
    """Whether our own file system has the library, as it does under the NVIDIA runtime."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *(f"/{f}" for f in _FOLDERS if f)]
    return any(os.access(Path(folder, NAME), os.R_OK) for folder in folders if folder)
