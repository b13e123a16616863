"""Watching folders of the host, which need not exist yet."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from inotify_simple import INotify, flags

from nodefacts_agent.daemon.descriptors import on_readable
from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.reading.scanner import Machine

log = logging.getLogger(__name__)

_REMOVALS = flags.DELETE | flags.MOVED_FROM | flags.DELETE_SELF | flags.MOVE_SELF | flags.IGNORED
_FOLDER_EVENTS = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF
# Not MODIFY: a file is read when its writer is done, never half-written.
_FILE_EVENTS = _FOLDER_EVENTS | flags.CLOSE_WRITE | flags.ATTRIB | flags.MOVE_SELF


class FileEvent(NamedTuple):
    name: str
    is_removal: bool


@contextmanager
def folder_events(
    machine: Machine,
    folders: Callable[[Host], Sequence[str]],
    on_change: Callable[[Sequence[FileEvent]], None],
    each_write: bool = False,
) -> Iterator[None]:
    """`each_write` is for a log, whose writer is never done."""
    tree = machine.tree
    if not isinstance(tree, DiskTree):
        yield
        return
    try:
        inotify = INotify(nonblocking=True)
    except OSError as error:
        log.warning(
            "cannot watch the host's files (%s); changes are found by the poll alone", error
        )
        yield
        return
    watches: dict[int, set[str] | None] = {}
    file_events = _FILE_EVENTS | flags.MODIFY if each_write else _FILE_EVENTS

    def arm() -> None:
        wanted: dict[int, set[str] | None] = {}
        for folder, awaited in _places(machine.host(), folders).items():
            with suppress(OSError):
                mask = file_events if awaited is None else _FOLDER_EVENTS
                wanted[inotify.add_watch(tree.on_disk(folder), mask)] = awaited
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
        events = [event for event in inotify.read(timeout=0) if matters(event.wd, event.name)]
        if events:
            arm()
            on_change([FileEvent(event.name, bool(event.mask & _REMOVALS)) for event in events])

    with inotify, on_readable(drain, inotify.fileno()):
        arm()
        yield


def _places(host: Host, folders: Callable[[Host], Sequence[str]]) -> dict[str, set[str] | None]:
    """Map each folder to watch to None for all its names, or to those that lead to ours."""
    places: dict[str, set[str] | None] = {}
    ours = folders(host)
    for folder in ours:
        with suppress(OSError):
            if host.is_folder(folder):
                places[host.resolve(folder)] = None
    for folder in ours:
        while folder:
            folder, _, name = folder.rpartition("/")
            with suppress(OSError):
                if (awaited := places.setdefault(host.resolve(folder), set())) is not None:
                    awaited.add(name)
    return places
