"""Finding the kubelet's topology manager settings. The agent has no right to ask /configz."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.numa.kubelet_settings import topology_manager
from nodefacts_core.numa.report import TopologyManager
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.go_flags import parse_go_flags

_NAME_IT = "name the kubelet's configuration file in topologyUpdater.kubeletConfigPath"
# A process outside every container has one id, where one in a container has several.
_ON_THE_HOST = re.compile(r"^NSpid:\s+\d+$", re.MULTILINE)


def read_topology_manager(host: Host, named_file: str, roots: Sequence[str]) -> TopologyManager:
    """The running kubelet's flags say which files it has read, and may override them."""
    flags = _kubelet_flags(host)
    if flags is None and not named_file:
        usual = (f"{root}/config.yaml" for root in roots)
        named_file = next((path for path in usual if host.is_file(path.lstrip("/"))), "")
        if not named_file:
            raise Unreadable(f"no kubelet process was found, and no config.yaml; {_NAME_IT}")
    flags = flags or {}
    files = []
    if path := named_file or flags.get("config"):
        # No kubelet starts from an empty file, so such a file is not the one that it has read.
        if not (settings := _read_file(host, path)):
            raise Unreadable(f"the kubelet's file {path} is empty; {_NAME_IT}")
        files.append(settings)
    if folder := flags.get("config-dir"):
        files += [_read_file(host, path) for path in _drop_ins(host, folder)]
    return topology_manager(files, flags)


def _read_file(host: Host, path: str) -> dict[str, Any]:
    try:
        return parse_mapping(host.read_whole(path.lstrip("/")), path)
    except OSError as error:
        raise Unreadable(
            f"the kubelet's file {path} cannot be read ({error.strerror}); {_NAME_IT}"
        ) from None


def _kubelet_flags(host: Host) -> dict[str, str] | None:
    """Only a process of the host counts, since any pod can name one of its own `kubelet`."""
    for pid in sorted(filter(str.isdecimal, host.names_if_any("proc")), key=int):
        # A process may end while it is looked at.
        with suppress(OSError):
            is_kubelet = host.read(f"proc/{pid}/comm") == "kubelet"
            if is_kubelet and _ON_THE_HOST.search(host.read(f"proc/{pid}/status")):
                return parse_go_flags(host.read(f"proc/{pid}/cmdline").split("\0"))
    return None


def _drop_ins(host: Host, folder: str) -> Iterator[str]:
    """The kubelet reads each .conf file beneath the folder, in the order of the names."""
    for name in host.names_if_any(folder.lstrip("/")):
        path = f"{folder}/{name}"
        if host.is_folder(path.lstrip("/")):
            yield from _drop_ins(host, path)
        elif name.endswith(".conf"):
            yield path
