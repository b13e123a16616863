"""custom.d: rule files on the node. They are sent as text, and the master runs them."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, cause, single
from nodefacts_core.base.text import decode
from nodefacts_core.facts.model import Feature

FOLDER = "etc/kubernetes/node-feature-discovery/custom.d"
MAX_FILE_BYTES = 65536
MAX_TOTAL_BYTES = 2 * MAX_FILE_BYTES


def _visible(host: Host, folder: str) -> list[str]:
    # A mounted ConfigMap keeps its real files under `..data`.
    return [name for name in host.names_if_any(folder) if not name.startswith(".")]


def read_files(host: Host) -> Feature:
    paths = []
    for name in _visible(host, FOLDER):
        if host.is_folder(f"{FOLDER}/{name}"):
            paths += [f"{name}/{inner}" for inner in _visible(host, f"{FOLDER}/{name}")]
        else:
            paths.append(name)
    files, failures = {}, {}
    room = MAX_TOTAL_BYTES
    for path in paths:
        try:
            if not host.is_file(f"{FOLDER}/{path}"):
                continue
            data = host.read_bytes(f"{FOLDER}/{path}", MAX_FILE_BYTES + 1)
        except OSError as error:
            failures[path] = f"cannot read {cause(error)}"
            continue
        if len(data) > min(room, MAX_FILE_BYTES):
            failures[path] = (
                f"custom.d/{path} is not run: the limits are 64 KiB for a file and 128 KiB "
                "for all; move rules to a NodeFeatureRule"
            )
        else:
            room -= len(data)
            files[path] = decode(data)
    return Feature(attributes=files, unread=frozenset(failures), notes=tuple(failures.values()))


def readers() -> Iterator[Reader]:
    yield single("custom.file", read_files, mount="etc")
