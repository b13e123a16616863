"""What a source is: a read of the host that knows nothing of labels."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nodefacts_agent.host.reader import Host
from nodefacts_core.facts.catalog import source_of
from nodefacts_core.facts.model import Feature, unknown
from nodefacts_core.facts.settings import Settings

NOT_YET = unknown("not read yet", pending=True)


class Absent(Exception):
    """The machine has no such feature. The text, if any, is logged once."""


class Unreadable(Exception):
    """The feature could not be read. The text says why, and what to check."""


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    features: tuple[str, ...]
    read: Callable[[Host, Settings], Mapping[str, Feature]]
    _: KW_ONLY

    # The kernel's events from these subsystems wake its source, which is then read at once.
    subsystems: tuple[str, ...] = ()
    # A quick poll skips it while this folder lists the same names. Its devices seldom change in
    # another way, and then the kernel sends an event.
    skip_while_unchanged: str = ""
    # After one whole read it is skipped, until the setting that it depends on changes.
    fixed_until_reboot: bool = False
    depends_on: Callable[[Settings], object] = lambda _: None
    # A reader with memory is told which sources are woken, so that it can forget what is stale.
    on_wake: Callable[[Collection[str]], None] = lambda _: None

    # The last three tell a host that is hidden from us from one that lacks the feature.
    # While this top folder is missing or empty, the feature is unknown.
    mount: str = ""
    # Once this folder has had entries, the feature is unknown whenever it has none.
    never_empty: str = ""
    # Once the feature has been read, it is unknown where it would be absent.
    never_vanishes: bool = False

    @property
    def source(self) -> str:
        return source_of(self.main_feature)

    @property
    def main_feature(self) -> str:
        first, *_ = self.features
        return first


# Each scanner calls a source once, so what its readers remember is of one machine.
Source = Callable[[], Iterable[Reader]]


def single(name: str, read: Callable[[Host], Feature], **options: Any) -> Reader:
    """Make a reader of one feature. The options are those of `Reader`."""
    return Reader((name,), lambda host, _: {name: read(host)}, **options)


def text(value: bool) -> str:
    return "true" if value else "false"


def cause(error: OSError) -> str:
    if not error.filename:
        return str(error.strerror or error)
    # The text is sent to the master, and a name that is not UTF-8 could not be.
    name = error.filename
    name = name if isinstance(name, bytes) else str(name).encode(errors="surrogateescape")
    return f"{name.decode(errors='replace')}: {error.strerror}"
