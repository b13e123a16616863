"""Slurm's way of naming many hosts: `c[01-04,07],login1`."""

import re
from itertools import product
from math import prod

from nodefacts_core.base.errors import BadInput, quoted

MAX_NAMES = 200_000
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def expand(text: str, where: str, room: int = MAX_NAMES) -> list[str]:
    names: list[str] = []
    # The pieces of the name that is being read, each with its alternatives.
    pieces: list[list[str]] = []
    for token in [*re.findall(r"\[[^\[\]]*\]|[^\[\],]+|.", text), ","]:
        if token == ",":
            names += map("".join, product(*pieces)) if pieces else ()
            pieces = []
        elif token in "[]" or len(pieces) > 16 or (len(token) > 253 and token[0] != "["):
            raise BadInput(f"{where}: {quoted(text)} is not a list such as c[01-04,07],d1")
        else:
            pieces.append(_numbers(token, where, room) if token[0] == "[" else [token])
        if len(names) + (prod(map(len, pieces)) if pieces else 0) > room:
            raise _too_many(where)
    return names


def _numbers(token: str, where: str, room: int) -> list[str]:
    numbers: list[str] = []
    for part in token[1:-1].split(","):
        match = _RANGE.fullmatch(part.strip())
        first, last = match.groups() if match else ("", "")
        if not match or int(last or first) < int(first):
            raise BadInput(f"{where}: {quoted(token)} is not a range such as [01-04,07]")
        span = range(int(first), int(last or first) + 1)
        if len(numbers) + span.stop - 1 - span.start > room:
            raise _too_many(where)
        numbers += (str(n).zfill(len(first)) for n in span)
    return numbers


def _too_many(where: str) -> BadInput:
    return BadInput(f"{where}: the file names more than {MAX_NAMES:,} hosts; check the ranges")
