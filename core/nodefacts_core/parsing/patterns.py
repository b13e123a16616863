"""Regular expressions with Go's syntax and linear running time."""

from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted


@dataclass(frozen=True, slots=True)
class Pattern:
    source: str
    _compiled: Any = field(compare=False, repr=False)

    @property
    def group_names(self) -> list[str]:
        return [name.decode() for name in self._compiled.groupindex]

    @property
    def size(self) -> int:
        """RE2's measure of its cost: the instructions of the compiled program."""
        return int(self._compiled.programsize)

    def found_in(self, text: str) -> bool:
        return self._compiled.search(_utf8(text)) is not None

    def groups_in(self, text: str) -> dict[str, str]:
        """The named groups that matched some text."""
        match = self._compiled.search(_utf8(text))
        groups = match.groupdict() if match else {}
        return {
            name.decode(): part.decode(errors="replace") for name, part in groups.items() if part
        }


def compile_pattern(source: str) -> Pattern:
    import re2  # Here, since it takes 2.6 MB and many clusters have no pattern.

    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**20
    try:
        return Pattern(source, re2.compile(_utf8(source), options))
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise BadInput(f"{quoted(source)} is not a valid RE2 expression: {cause[:120]}") from None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
