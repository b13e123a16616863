"""The ways things go wrong: errors that end a command, and problems that cost one thing."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Failure(Exception):
    """The work cannot be done. The text names the cause and the next step."""


class BadInput(Failure):
    """A file or an argument is wrong."""


class Topic(StrEnum):
    """The subjects of problems that a command picks out. They are part of the JSON output."""

    BRAKE = "brake"
    TOPOLOGY = "topology"


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that cost a node a label, a GPU or a rule, while the rest went on."""

    subject: str
    message: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches  # Here, since an agent never needs it.

    by_folded = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:200], by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause to append to a message, or nothing when no name is close."""
    match = nearest(word, known)
    return f"; did you mean {match}?" if match else ""


def quoted(text: str, limit: int = 80) -> str:
    """Outside text made safe for a message: short, with control characters escaped."""
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
