"""Events that wake discovery: the kernel's device events, and changes to the node's own files."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

import pyudev
from inotify_simple import INotify, flags

from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.sources import READERS, custom, local
from nodefacts_core.facts.catalog import SOURCES

log = logging.getLogger(__name__)

Wake = Callable[[Collection[str]], None]

_SUBSYSTEMS = sorted({subsystem for reader in READERS for subsystem in reader.subsystems})
# Not MODIFY: a file is read when its writer is done, never half-written.
_FILE_EVENTS = (
    flags.CLOSE_WRITE
    | flags.CREATE
    | flags.DELETE
    | flags.MOVED_FROM
    | flags.MOVED_TO
    | flags.ATTRIB
    | flags.DELETE_SELF
    | flags.MOVE_SELF
)
_FOLDER_EVENTS = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF


def sources_for(subsystem: str, device_path: str) -> tuple[str, ...]:
    if subsystem == "net" and device_path.startswith("/devices/virtual/"):
        return ()  # A pod came or went.
    sources = {reader.source for reader in READERS if subsystem in reader.subsystems}
    if device_path.startswith("/module/nvidia"):
        sources.add("gpu")
    return tuple(sorted(sources))


@contextmanager
def device_events(machine: Machine, wake: Wake) -> Iterator[None]:
    monitor = _open_monitor() if machine.live else None
    if monitor is None:
        yield
        return

    def drain() -> None:
        try:
            while (device := monitor.poll(timeout=0)) is not None:
                if sources := sources_for(device.subsystem, device.device_path):
                    wake(sources)
        except OSError:
            wake(SOURCES)  # The socket overflowed, so events were lost.

    loop = asyncio.get_running_loop()
    loop.add_reader(monitor.fileno(), drain)
    try:
        yield
    finally:
        loop.remove_reader(monitor.fileno())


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


@contextmanager
def file_events(machine: Machine, wake: Wake) -> Iterator[None]:
    tree = machine.tree
    if not isinstance(tree, DiskTree):
        yield
        return
    try:
        inotify = INotify(nonblocking=True)
    except OSError as error:
        log.warning("cannot watch features.d (%s); changes are found by the poll alone", error)
        yield
        return
    watches: dict[int, set[str] | None] = {}

    def arm() -> None:
        wanted: dict[int, set[str] | None] = {}
        for folder, awaited in _places(machine).items():
            with suppress(OSError):
                mask = _FILE_EVENTS if awaited is None else _FOLDER_EVENTS
                wanted[inotify.add_watch(tree.root / folder, mask)] = awaited
        for watch in watches.keys() - wanted.keys():
            with suppress(OSError):
                inotify.rm_watch(watch)
        watches.clear()
        watches.update(wanted)

    def matters(watch: int, name: str) -> bool:
        # The kernel reports an overflow under the watch -1.
        awaited = watches.get(watch, set())
        return watch == -1 or awaited is None or name in awaited or (watch in watches and not name)

    def drain() -> None:
        if any(matters(event.wd, event.name) for event in inotify.read(timeout=0)):
            arm()
            wake(("local", "custom"))

    loop = asyncio.get_running_loop()
    arm()
    loop.add_reader(inotify.fileno(), drain)
    try:
        yield
    finally:
        loop.remove_reader(inotify.fileno())
        inotify.close()


def _places(machine: Machine) -> dict[str, set[str] | None]:
    """The folders to watch: whole (None), or only for the names that lead to ours."""
    host = machine.host()
    places: dict[str, set[str] | None] = {}
    with suppress(OSError):
        inner = [f"{custom.FOLDER}/{name}" for name in host.names_if_any(custom.FOLDER)]
        for folder in (local.FOLDER, custom.FOLDER, *inner):
            if host.is_folder(folder):
                places[host.resolve(folder)] = None
    for folder in (local.FOLDER, custom.FOLDER):
        while folder:
            folder, _, name = folder.rpartition("/")
            with suppress(OSError):
                if (awaited := places.setdefault(host.resolve(folder), set())) is not None:
                    awaited.add(name)
    return places
