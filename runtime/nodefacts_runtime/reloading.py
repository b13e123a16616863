"""Users' files, read again when they change."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config, parse_config
from nodefacts_runtime.files import Contents, read_part

log = logging.getLogger(__name__)
T = TypeVar("T")

# Comparing contents sees every way of replacing a file, a ConfigMap's swap of links included.
POLL = 0.5


def refusal_of(error: Exception, what: str) -> str:
    """Says why an edit is not taken. Even a bug in our own reader must not end the reloading."""
    if isinstance(error, BadInput):
        return str(error)
    log.debug("reading %s failed", what, exc_info=error)
    return f"reading {what} failed with {error!r}; undo it, and please report this"


class Reloading(Generic[T]):
    """The last good value of some files."""

    def __init__(
        self, read: Callable[[], Contents], parse: Callable[[Contents], tuple[T, list[str]]]
    ) -> None:
        self._read, self._parse = read, parse
        self._contents: Contents | str = read()
        self.value = self._parsed(self._contents)
        self.error = ""

    async def follow(self, on_change: Callable[[], None]) -> None:
        previous = self._contents
        while True:
            await asyncio.sleep(POLL)
            try:
                current: Contents | str = self._read()
            except Exception as error:
                current = refusal_of(error, "the edit")
            # Seen twice, it is not a file that an editor has emptied and is about to fill.
            if current == previous and current != self._contents:
                self._contents = current
                if self._reload(current):
                    on_change()
            previous = current

    def _reload(self, contents: Contents | str) -> bool:
        try:
            if isinstance(contents, str):
                raise BadInput(contents)
            self.value, self.error = self._parsed(contents), ""
        except Exception as error:
            self.error = refusal_of(error, "the edit")
            log.error("%s. The last good configuration stays in force", self.error)
            return False
        log.info("reloaded %s", ", ".join(name for name, _ in contents))
        return True

    def _parsed(self, contents: Contents) -> T:
        value, warnings = self._parse(contents)
        for warning in warnings:
            log.warning("%s", warning)
        return value


def config_files(paths: Sequence[Path]) -> Reloading[Config]:
    return Reloading(lambda: [read_part(path) for path in paths], parse_config)
