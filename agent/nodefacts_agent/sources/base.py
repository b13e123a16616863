"""What a source is: a read of the host that knows nothing of labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nodefacts_agent.host.reader import Host
from nodefacts_core.facts.catalog import source_of
from nodefacts_core.facts.model import Feature
from nodefacts_core.facts.settings import Settings


class Absent(Exception):
    """The machine has no such feature. The text, if any, is logged once."""


class Unreadable(Exception):
    """The feature could not be read. The text says why, and what to check."""


@dataclass(frozen=True, slots=True)
class Reader:
    features: tuple[str, ...]
    read: Callable[[Host, Settings], Mapping[str, Feature]]
    # The file system without which an empty result would mean nothing.
    needs: str = ""
    # The facts cannot change without a reboot.
    once: bool = False
    # A folder that never becomes empty once it has had entries, unless it is hidden from us.
    listing: str = ""
    # Once read, the feature does not become absent while the agent runs.
    lasting: bool = False
    # The kernel's events from these subsystems make its source be read again at once.
    subsystems: tuple[str, ...] = ()
    # A quick poll leaves it out while this folder lists the same names. Its devices seldom change
    # in another way, and then the kernel sends an event.
    watched: str = ""

    @property
    def source(self) -> str:
        return source_of(self.main_feature)

    @property
    def main_feature(self) -> str:
        first, *_ = self.features
        return first


def single(
    name: str,
    read: Callable[[Host], Feature],
    needs: str = "",
    once: bool = False,
    *,
    listing: str = "",
    lasting: bool = False,
    subsystems: tuple[str, ...] = (),
    watched: str = "",
) -> Reader:
    """A reader of one feature."""
    return Reader(
        (name,),
        lambda host, _: {name: read(host)},
        needs,
        once,
        listing,
        lasting,
        subsystems,
        watched,
    )


def text(value: bool) -> str:
    return "true" if value else "false"


def cause(error: OSError) -> str:
    if not error.filename:
        return str(error.strerror or error)
    # The text is sent to the master, and a name that is not UTF-8 could not be.
    name = error.filename
    name = name if isinstance(name, bytes) else str(name).encode(errors="surrogateescape")
    return f"{name.decode(errors='replace')}: {error.strerror}"
