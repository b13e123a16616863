"""The lines of the kernel log that may have ended a job, and a count of programs' own errors."""

import time
from typing import NamedTuple

from nodefacts_agent.signals.messages import DRIVER_LOADED, Message
from nodefacts_core.facts.jobs import ProgramError
from nodefacts_core.health.lines import ENDINGS
from nodefacts_core.health.xids import HARMLESS_XIDS, PROGRAM_XIDS

_MOST_KINDS = 128


class NewLine(NamedTuple):
    """A new line for which the kubelet is asked. Its repeats are equal to it."""

    device: str
    code: int
    is_of_a_program: bool
    # The id of the GPU instance of MIG that a program's error names.
    instance: int | None = None


class JobLines:
    def __init__(self) -> None:
        self.unanswered: set[NewLine] = set()
        self.errors: dict[tuple[str, int], ProgramError] = {}

    def add(self, message: Message, age: int | None, is_new: bool) -> None:
        """An old line is only counted, since the pods of today may not have been there then."""
        if message.kind == "xid" and message.code in PROGRAM_XIDS:
            self._count(message, age)
            line = NewLine(message.device, message.code, True, message.instance)
        elif _is_only_a_notice(message):
            return
        else:
            line = NewLine(message.device, message.code, False)
        if is_new and (len(self.unanswered) < _MOST_KINDS or not line.is_of_a_program):
            self.unanswered.add(line)

    def _count(self, message: Message, age: int | None) -> None:
        key = (message.device, message.code)
        before = self.errors.get(key)
        if before or len(self.errors) < _MOST_KINDS:
            self.errors[key] = ProgramError(
                device=message.device,
                xid=message.code,
                count=before.count + 1 if before else 1,
                time=0 if age is None else max(int(time.time()) - age, 0),
                text=message.text,
            )


def _is_only_a_notice(message: Message) -> bool:
    if message.kind == "xid":
        return message.code in HARMLESS_XIDS or message.recovery_action == 0
    return message.kind == DRIVER_LOADED or message.kind in ENDINGS
