"""Events that wake discovery: the kernel's device events, and changes to the node's own files."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import pyudev

from nodefacts_agent.daemon.descriptors import on_readable
from nodefacts_agent.daemon.folders import FileEvent, folder_events
from nodefacts_agent.host.reader import Host
from nodefacts_agent.nvml.library import DRIVER_READY, VALIDATIONS
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.sources import FILE_SOURCES, custom, local
from nodefacts_core.facts.catalog import SOURCES

log = logging.getLogger(__name__)

Wake = Callable[[Collection[str]], None]

_READERS = [reader for source in FILE_SOURCES for reader in source()]
_SUBSYSTEMS = sorted({subsystem for reader in _READERS for subsystem in reader.subsystems})


def sources_for(subsystem: str, device_path: str) -> tuple[str, ...]:
    if subsystem == "net" and device_path.startswith("/devices/virtual/"):
        return ()  # A pod came or went.
    sources = {reader.source for reader in _READERS if subsystem in reader.subsystems}
    if device_path.startswith("/module/nvidia"):
        sources.add("gpu")
    return tuple(sorted(sources))


def is_unload(action: str, device_path: str) -> bool:
    return action == "remove" and device_path.startswith("/module/nvidia")


@contextmanager
def device_events(machine: Machine, wake: Wake, on_unload: Callable[[], None]) -> Iterator[None]:
    monitor = _open_monitor() if machine.live else None
    if monitor is None:
        yield
        return

    def drain() -> None:
        try:
            while (device := monitor.poll(timeout=0)) is not None:
                if is_unload(device.action, device.device_path):
                    on_unload()
                if sources := sources_for(device.subsystem, device.device_path):
                    wake(sources)
        except OSError:
            wake(SOURCES)  # The socket overflowed, so events were lost.

    with on_readable(drain, monitor.fileno()):
        yield


def _open_monitor() -> pyudev.Monitor | None:
    try:
        # The default source is udevd, whose messages do not reach a pod's network namespace.
        monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
        for subsystem in _SUBSYSTEMS:
            monitor.filter_by(subsystem)
        monitor.start()
    except (ImportError, OSError) as error:
        log.warning("cannot listen to udev (%s); new devices are found by the poll alone", error)
        return None
    return monitor


def file_events(machine: Machine, wake: Wake) -> AbstractContextManager[None]:
    def folders(host: Host) -> list[str]:
        found = [local.FOLDER, custom.FOLDER]
        with suppress(OSError):
            inner = [f"{custom.FOLDER}/{name}" for name in host.names_if_any(custom.FOLDER)]
            found += filter(host.is_folder, inner)
        return found

    return folder_events(machine, folders, lambda _: wake(("local", "custom")))


def driver_events(
    machine: Machine, wake: Wake, on_unload: Callable[[], None]
) -> AbstractContextManager[None]:
    """A driver container's root is mounted after its modules load, with no event of its own."""

    def on_change(changes: Sequence[FileEvent]) -> None:
        if any(change.is_removal and change.name == DRIVER_READY for change in changes):
            on_unload()
        if not all(change.is_removal for change in changes):
            wake(("gpu",))

    return folder_events(machine, lambda _: [VALIDATIONS], on_change)
