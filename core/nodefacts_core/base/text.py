"""Bytes, as editors on any system save them, into text, and text into plain values."""

import io
import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")
_DIGITS = re.compile("[0-9]+")
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d)"


def decode(data: bytes) -> str:
    """Text in any Unicode encoding, with any line ending. Bytes that are not text become U+FFFD."""
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
    # Files that were joined with `cat` have byte-order marks in the middle too.
    return text.replace("\ufeff", "")


def integer(text: str) -> int | None:
    """Reads a whole number as Go's ParseInt does. Any other text gives None."""
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


def parse_duration(word: str) -> float | None:
    """The seconds in a Go duration such as `90s` or `1h30m`, which may also have days."""
    if word != "0" and (len(word) > 40 or not re.fullmatch(rf"[+-]?({_DURATION_PART})+", word)):
        return None
    seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_DURATION_PART, word))
    return -seconds if word.startswith("-") else seconds


def written_duration(seconds: float) -> str:
    """Rounds up to a second, and spells that as the configuration does: `45s`, `1m30s`, `168h`."""
    minutes, rest = divmod(math.ceil(seconds), 60)
    if minutes >= 24 * 60 and not (rest or minutes % 60):
        return f"{minutes // 60}h"
    if not minutes:
        return f"{rest}s"
    return f"{minutes}m{rest}s" if rest else f"{minutes}m"


def timestamp(seconds: float) -> str:
    """Spells a Unix time as Kubernetes does."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def printable(text: str) -> str:
    """Text from nodes and rules, with every control character spelt out instead of sent."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def unquoted(value: str) -> str:
    """The value without one pair of enclosing quotes."""
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1]
    return value


def single_spaced(text: str) -> str:
    """A name as it reads, whether firmware has padded it or a web page has given it hard spaces."""
    return " ".join(text.split())


def by_number(name: str) -> str:
    """A sort key that puts `rack-2` before `rack-10`."""
    return _DIGITS.sub(lambda digits: digits.group().zfill(20), name)
