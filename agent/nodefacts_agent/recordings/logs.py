"""A kernel log as dmesg, journalctl, syslog or pstore saves it."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from nodefacts_agent.signals.messages import DRIVER_LOADED, Message, Parser
from nodefacts_core.health.lines import ENDINGS, KEYWORDS

_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}"
# Every part is optional, since `dmesg -t` and `journalctl -o cat` print bare messages.
_PREFIX = re.compile(
    rf"""[\s>]*                                            # A ticket may quote it
    (?: <(?P<priority>[0-9]{{1,3}})>                      # dmesg -r, and pstore
      | (?P<level>[0-9]{{1,3}}),[0-9]+,(?P<microseconds>[0-9]{{1,18}}),[^;\n]*;   # /dev/kmsg
      | (?:\S+:\ )?(?P<facility>kern|user|daemon|syslog|auth\w*|local[0-7])\ *:\ *[a-z]+\ *:\ +
    )?
    (?: (?P<journal>(?:[^:\n]|:(?!\ )){{0,100}}?\ )??kernel:\ +)?
    (?: \[\ *(?P<seconds>[0-9]{{1,10}}\.[0-9]{{6}})(?:\ <[^>\n]*>)?\]
      | \[(?P<date>[^]\n]{{0,30}}[0-9]{{2}}:[0-9]{{2}}[^]\n]{{0,30}}|\ *\+[0-9.]+)\]:?   # -T and -H
      | (?P<iso>{_ISO},[0-9]{{6}}[-+][0-9:]{{4,5}})
    )?
    (?: \[\ *[TC][0-9]+\])?                               # The caller, where the kernel logs it
    \ *""",
    re.VERBOSE,
)
# Other programs' logs have times in brackets too, so only those of `dmesg -T` and `-H` are a sign.
_DMESGS_DATE = re.compile(
    r"\S+ +\S+ +[0-9]+ [0-9:]{8} [0-9]{4}|[^\W\d]+ *[0-9]+ [0-9:]{5}| *\+[0-9.]+"
)
_A_TIME = re.compile(r"[0-9]:[0-9]{2}:[0-9]{2}|[0-9]\.[0-9]{6}")
# The kernel's facility is 0, which is a priority below 8. Programs can write to the log too.
_LOWEST_OF_A_PROGRAM = 8
_NEW_BOOT = ("Linux version ", "-- Boot ", "-- Reboot --")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SINCE_BOOT = re.compile(r"\[ *(?P<seconds>[0-9]{1,10}\.[0-9]{6})")
_PSTORE = re.compile(r"^\w+#[0-9]+ Part(?P<part>[0-9]{1,4}) *$", re.MULTILINE)
_WALL_TIMES = (
    (re.compile(_ISO), "%Y-%m-%dT%H:%M:%S"),
    (re.compile(r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8}"), "%b %d %H:%M:%S"),
)
_SAMPLE = 2**18
_DATES_ASKED = 50
_FLOOD = 20_000
# It is equal for the repeats of an Xid. The words of 144 to 150 and of 154 decide what they mean.
_PLAIN_XID = re.compile(r"NVRM: Xid \([^)]*\): (?!14[4-9]|150|154)[0-9]+")


class Dated(NamedTuple):
    message: Message
    # Its line up to the message, which has its time.
    prefix: str


@dataclass(slots=True)
class Log:
    """The lines that matter: those of the last boot, and those of the boots before it."""

    lines: list[Dated] = field(default_factory=list)
    earlier: list[Dated] = field(default_factory=list)
    # The time of the log's last line stands for the moment of the reading.
    last_prefix: str = ""
    # So many lines quote an Xid, and are not in a form that the kernel's own lines have.
    doubted: int = 0

    def age_of(self, line: Dated) -> int:
        """Return the seconds from a line to the end of the log, or 0 if their times do not say."""
        for then, now in zip(_times(line.prefix), _times(self.last_prefix), strict=True):
            if then is not None and now is not None:
                return max(int(now - then), 0)
        return 0

    def merge(self, other: "Log") -> None:
        """Take in another log of the same boot. What it alone has keeps its order."""
        unmatched = Counter(line.message for line in self.lines)
        before, after, has_met = [], [], False
        for line in other.lines:
            if unmatched[line.message] > 0:
                unmatched[line.message] -= 1
                has_met = True
            elif has_met:
                after.append(line)
            else:
                before.append(line)
        if not has_met:
            # Nothing shows which log is the later, so neither may end a fault of the other.
            cut = next((n for n, line in enumerate(before) if not _is_ending(line)), len(before))
            before, after = before[:cut], before[cut:]
        self.lines = [*before, *self.lines, *after]
        self.earlier += other.earlier
        self.doubted += other.doubted
        self.last_prefix = self.last_prefix or other.last_prefix


def _is_ending(line: Dated) -> bool:
    return line.message.kind in (DRIVER_LOADED, *ENDINGS) or line.message.recovery_action == 0


def read_log(text: str) -> Log | None:
    """Return None if the text has no line of a kernel log."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    log, parser, last_seconds = Log(), Parser(), 0.0
    if _PSTORE.search(text, 0, _SAMPLE):
        text = _pstore_in_order(text)
    sample = (*text[:_SAMPLE].split("\n"), *text[-_SAMPLE:].split("\n"))
    signed = [one.group() for one in map(_prefix_of, sample) if _shows_a_kernel_log(one)]
    lines = _lines_with(text, (*KEYWORDS, *_NEW_BOOT))
    if signed and _is_newest_first(signed):
        lines.reverse()
        signed.reverse()
    for line in _without_floods(lines):
        prefix = _prefix_of(line)
        if not _is_the_kernels(prefix):
            log.doubted += "NVRM: Xid (" in line
            continue
        words, seconds = line[prefix.end() :].rstrip(), _seconds_of(prefix)
        has_gone_back = seconds is not None and seconds < last_seconds - 1
        if has_gone_back or words.startswith(_NEW_BOOT):
            log.earlier += log.lines
            log.lines, parser, last_seconds = [], Parser(), 0.0
        last_seconds = last_seconds if seconds is None else seconds
        if message := parser.parse_message(words):
            log.lines.append(Dated(message, prefix.group()))
        else:
            log.doubted += "NVRM: Xid (" in line
    if signed:
        *_, log.last_prefix = signed
    return log if signed or log.lines or log.earlier else None


def _pstore_in_order(text: str) -> str:
    """pstore keeps the end of one log in parts, of which the first is the latest."""
    before, *pieces = _PSTORE.split(text)
    parts = zip(map(int, pieces[::2]), pieces[1::2], strict=True)
    return before + "".join(lines for _, lines in sorted(parts, reverse=True))


def _is_newest_first(prefixes: list[str]) -> bool:
    """`journalctl -r` prints so. A clock that is set or a new year is only one step back."""
    asked = prefixes[:: max(len(prefixes) // _DATES_ASKED, 1)]
    dates = [date for prefix in asked if (date := _date_of(prefix))]
    steps = [later - earlier for earlier, later in pairwise(dates)]
    return sum(step < 0 for step in steps) > sum(step > 0 for step in steps)


def _lines_with(text: str, words: tuple[str, ...]) -> list[str]:
    """Searching for each word is far quicker than looking at each line of a large file."""
    ends = {}
    for word in words:
        position = text.find(word)
        while position >= 0:
            end = text.find("\n", position)
            end = len(text) if end < 0 else end
            ends[text.rfind("\n", 0, position) + 1] = end
            position = text.find(word, end)
    return [text[start : min(ends[start], start + 2000)] for start in sorted(ends)]


def _without_floods(lines: list[str]) -> list[str]:
    """Only the first and the last of an Xid's repeats count, and reading the others is slow."""
    if len(lines) < _FLOOD:
        return lines
    keys = [found and found.group() for found in map(_PLAIN_XID.search, lines)]
    lasts = {key: number for number, key in enumerate(keys)}
    firsts = {key: number for number, key in reversed(list(enumerate(keys)))}
    kept = {*firsts.values(), *lasts.values()}
    return [line for number, line in enumerate(lines) if not keys[number] or number in kept]


def _prefix_of(line: str) -> re.Match[str]:
    found = _PREFIX.match(line)
    assert found, "every part of the pattern is optional"
    return found


def _shows_a_kernel_log(prefix: re.Match[str]) -> bool:
    return bool(
        any(prefix.group("priority", "level", "facility", "seconds", "iso"))
        or _A_TIME.search(prefix["journal"] or "")
        or _DMESGS_DATE.fullmatch(prefix["date"] or "")
    )


def _is_the_kernels(prefix: re.Match[str]) -> bool:
    priority = prefix["priority"] or prefix["level"] or 0
    return int(priority) < _LOWEST_OF_A_PROGRAM and prefix["facility"] in (None, "kern")


def _seconds_of(prefix: re.Match[str]) -> float | None:
    """Return the time since the boot, if the line has it."""
    if prefix["microseconds"]:
        return int(prefix["microseconds"]) / 1e6
    # The journal may have it before the host's name.
    found = _SINCE_BOOT.search(prefix.group())
    return float(found["seconds"]) if found else None


def _date_of(prefix: str) -> float | None:
    """Return the line's time by the wall clock in seconds, if it has one that can be read."""
    for pattern, form in _WALL_TIMES:
        if found := pattern.search(prefix):
            # Only differences are taken, so a time without a year gets any leap year.
            year, year_form = ("", "") if "%Y" in form else ("2000 ", "%Y ")
            with suppress(ValueError):
                moment = datetime.strptime(year + found.group(), year_form + form)
                return (moment - datetime.min).total_seconds()
    return None


def _times(prefix: str) -> tuple[float | None, float | None]:
    return _seconds_of(_prefix_of(prefix)), _date_of(prefix)
