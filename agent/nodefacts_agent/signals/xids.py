"""This boot's error lines, with repeats folded. The master says what each means."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from nodefacts_agent.signals.messages import DRIVER_LOADED, Key, Message, log_records
from nodefacts_core.facts.model import Feature
from nodefacts_core.health.faults import Probed
from nodefacts_core.health.lines import ENDINGS, LINES
from nodefacts_core.health.xids import HARMLESS_XIDS, asks_for_reset

# Programs' own errors get half of the room and other drivers' lines three quarters, so that neither
# pushes out an Xid.
_MOST_ENTRIES = 512
NUMBERED = ("xid", "sxid")
_WORTH_A_PROBE = (*NUMBERED, "nvidia-start", "aer-gpu", "aer-port")


class News(IntEnum):
    """What the log has brought since the last report. The members go from least to most urgent."""

    NONE = auto()
    # A fault's line has come again. Such reports are spaced out.
    REPEAT = auto()
    # It is reported at once, and gives no cause to ask NVML.
    NOTICE = auto()
    # It is reported at once, and a probe follows.
    FAULT = auto()


class Stamp(NamedTuple):
    """Where a line is in the log."""

    boot: str
    sequence: int
    # The seconds for which it had been there when it was read.
    age: int


@dataclass(slots=True)
class _Event:
    # The words are those of the first line.
    message: Message
    first: int
    last: Stamp
    # When the last line was read, by the steady clock.
    read_at: float
    # What the probes since then have shown: whether the driver has asked for a reset.
    probed: Probed = Probed.NOT_YET


class Xids:
    def __init__(self) -> None:
        self._events: dict[Key, _Event] = {}
        self.news = News.NONE
        # This is the line with which the driver was last loaded.
        self.driver_line: Stamp | None = None
        # These number the last line that may have ended a fault, and the last that is not harmless.
        self._turning_point = self._last_fault = -1

    def clear(self) -> None:
        self._events.clear()
        self.driver_line, self._turning_point, self._last_fault = None, -1, -1
        self.news = max(self.news, News.NOTICE)

    def add(self, message: Message, stamp: Stamp, now: float) -> None:
        if message.kind == DRIVER_LOADED:
            self.driver_line, self._turning_point = stamp, stamp.sequence
            self.news = max(self.news, News.NOTICE)
            return
        if message.kind in ENDINGS and not self._has_a_line_ended_by(message):
            return
        key = message.key
        is_harmless = message.kind == "xid" and message.code in HARMLESS_XIDS
        before = self._events.pop(key, None)
        if before is None and len(self._events) >= _room(message, is_harmless):
            return
        if before is None or before.last.boot != stamp.boot:
            self._events[key], is_repeat = _Event(message, stamp.sequence, stamp, now), False
        else:
            self._events[key] = _Event(before.message, before.first, stamp, now)
            # A line is news again after a line that may have ended its fault, and such a line is
            # news again after any fault's.
            since = self._last_fault if message.recovery_action == 0 else self._turning_point
            is_repeat = before.last.sequence >= since
        if message.recovery_action is not None and not is_repeat:
            self._turning_point = stamp.sequence
        if is_harmless:
            self.news = max(self.news, News.NONE if is_repeat else News.NOTICE)
        else:
            self._last_fault = stamp.sequence
            urgency = News.FAULT if message.kind in _WORTH_A_PROBE else News.NOTICE
            self.news = max(self.news, News.REPEAT if is_repeat else urgency)

    def _has_a_line_ended_by(self, ending: Message) -> bool:
        return any(
            key.device == ending.device and LINES[key.kind].ended_by == ending.kind
            for key in self._events
            if key.kind in LINES
        )

    def probed(self, actions: Mapping[str, int | None], started: float) -> None:
        """Take in each GPU's recovery action, from a probe that started at the given time."""
        for key, event in self._events.items():
            action = actions.get(key.device)
            if action is not None and event.read_at <= started and event.probed is not Probed.ASKED:
                event.probed = Probed.ASKED if asks_for_reset(action) else Probed.UNASKED

    def feature(self) -> Feature | None:
        """Return `health.log`, or None if the log has no such line."""
        events = sorted(self._events.values(), key=lambda event: event.first)
        return Feature(instances=[_instance(event) for event in events]) if events else None

    def as_log(self) -> bytes:
        """Write records that give these events again, in the order of their last repeats."""
        lines = [(event.last.sequence, event.message.text) for event in self._events.values()]
        if lines and self.driver_line:
            lines.append((self.driver_line.sequence, "NVRM: loading NVIDIA Kernel Module"))
        return log_records(text for _, text in sorted(lines))


def _room(message: Message, is_harmless: bool) -> int:
    if is_harmless:
        return _MOST_ENTRIES // 2
    return _MOST_ENTRIES if message.kind in NUMBERED else _MOST_ENTRIES * 3 // 4


def _instance(event: _Event) -> dict[str, str]:
    message = event.message
    found = {
        "kind": message.kind,
        "device": message.device,
        "code": str(message.code),
        "text": message.text,
        "first": str(event.first),
        "last": str(event.last.sequence),
        # In a rolling upgrade, this keeps an older master from taking a mended Xid for a new one.
        "recovered": "unknown",
    }
    optional = {
        "severity": message.severity,
        "recovery_action": "" if message.recovery_action is None else str(message.recovery_action),
        "boot": event.last.boot,
        "age": str(event.last.age or ""),
        "probed": event.probed.value,
    }
    return found | {name: value for name, value in optional.items() if value}
