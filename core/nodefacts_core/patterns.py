"""Regular expressions with Go's syntax and linear running time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import re2

from nodefacts_core.errors import BadInput, quoted

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2**20


@dataclass(frozen=True, slots=True)
class Pattern:
    source: str
    _search: Callable[[bytes], object] = field(compare=False, repr=False)

    def found_in(self, text: str) -> bool:
        return self._search(_utf8(text)) is not None


def compile_pattern(source: str) -> Pattern:
    try:
        return Pattern(source, re2.compile(_utf8(source), _OPTIONS).search)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise BadInput(f"{quoted(source)} is not a valid RE2 expression: {cause[:120]}") from None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
