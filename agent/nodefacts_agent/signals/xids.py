"""This boot's Xids, with repeats folded, and whether the driver has recovered from each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_agent.signals.messages import Message, log_records
from nodefacts_core.facts.model import Feature
from nodefacts_core.health.xids import HARMLESS_XIDS

# The driver logs an Xid before it has decided on an action, so a probe just after it is too early.
DECIDING = 5.0
# An Xid that returns, although the driver has never asked for an action, must be quiet for longer.
RELAPSE = 600.0
# Programs' own errors get half of the room, so that they never push out a fault.
_MOST_ENTRIES = 512


class _Key(NamedTuple):
    kind: str
    device: str
    code: int
    severity: str


@dataclass(slots=True)
class _LoggedXid:
    # The first, so that a repeat changes nothing.
    message: Message
    last_seen: float
    # None for one from before the agent's time, until a probe shows whether a reset has followed.
    is_recovered: bool | None
    quiet_time: float = DECIDING
    # A probe since its return has not said "no action".
    is_backed: bool = False


class Xids:
    def __init__(self) -> None:
        self._entries: dict[_Key, _LoggedXid] = {}
        # Set by any change, and by one that is worth a probe. The reader clears them.
        self.has_changed = self.needs_probe = False

    def clear(self) -> None:
        self._entries.clear()
        self.has_changed = True

    def add(self, message: Message, now: float | None) -> None:
        """`now` is None for a record that was in the log when it was opened."""
        key = _Key(message.kind, message.device, message.code, message.severity)
        is_harmless = message.kind == "xid" and message.code in HARMLESS_XIDS
        seen_at, is_recovered = (-math.inf, None) if now is None else (now, False)
        before = self._entries.pop(key, None)
        if before is None and len(self._entries) >= _room(is_harmless):
            return
        if message.recovery_action == 0:
            is_recovered = True
            self._recover(message.device, math.inf)
        if before and before.message.recovery_action == message.recovery_action:
            message = before.message
        entry = self._entries[key] = _LoggedXid(message, seen_at, is_recovered)
        if before and before.is_recovered and not before.is_backed:
            entry.quiet_time = RELAPSE
        elif before and not before.is_recovered:
            entry.quiet_time, entry.is_backed = before.quiet_time, before.is_backed
        if before is None or (before.message, before.is_recovered) != (message, is_recovered):
            self.has_changed = True
            self.needs_probe |= not is_harmless

    def probed(self, actions: Mapping[str, int | None], started: float) -> None:
        """Take in each GPU's recovery action, from a probe that started at the given time."""
        for device, action in actions.items():
            if action == 0:
                self._recover(device, started)
        for key, entry in self._entries.items():
            if actions.get(key.device) != 0 and not entry.is_recovered:
                entry.quiet_time, entry.is_backed = DECIDING, True
            if entry.is_recovered is None:
                entry.is_recovered, self.has_changed = False, True

    def _recover(self, device: str, at: float) -> None:
        for key, entry in self._entries.items():
            is_quiet = entry.last_seen + entry.quiet_time <= at
            if key.device == device and is_quiet and not entry.is_recovered:
                entry.is_recovered, self.has_changed = True, True

    def feature(self) -> Feature | None:
        """Return `health.log`, or None if the log has no Xid."""
        instances = [_instance(entry) for _, entry in sorted(self._entries.items())]
        return Feature(instances=instances) if instances else None

    def as_log(self) -> bytes:
        """Write records that give these entries again, in the order of their last repeats."""
        return log_records(entry.message.text for entry in self._entries.values())


def _room(is_harmless: bool) -> int:
    return _MOST_ENTRIES // 2 if is_harmless else _MOST_ENTRIES


def _instance(entry: _LoggedXid) -> dict[str, str]:
    message = entry.message
    found = {
        "kind": message.kind,
        "device": message.device,
        "code": str(message.code),
        "recovered": {True: "true", False: "false", None: "unknown"}[entry.is_recovered],
        "text": message.text,
    }
    if message.severity:
        found["severity"] = message.severity
    if message.recovery_action is not None:
        found["recovery_action"] = str(message.recovery_action)
    return found
