"""The faults from the kernel log. A line opens a fault once, and the record then keeps it."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Clears, Remedy
from nodefacts_core.health.faults import NO_LINE, Fault, Probed, Tuning
from nodefacts_core.health.life import Signal, State, next_state
from nodefacts_core.health.logged import Logged, ends, faults_in
from nodefacts_core.health.nvidia import Answer
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.sections import Boot, LogEvent
from nodefacts_core.health.waits import Timers, Wait
from nodefacts_core.health.xids import asks_for_reset

# An Xid for which the driver has never asked for a reset only warns after this many quiet seconds.
FADES_AFTER = 1800
# A line that keeps coming is written to the record this often, so that a flood costs few writes.
_NOTED_EVERY = 60
# A master that sees an acceptance this soon takes the lines that it has for older than that.
_PROMPT = 10


class LogJudge:
    """Takes the log's faults one step on. `events` is None while the log cannot be read."""

    def __init__(
        self,
        events: Sequence[LogEvent] | None,
        boot: Boot,
        reading: Reading,
        baseline: Baseline,
        timers: Timers,
        judged: int,
    ) -> None:
        self._is_read, self._events = events is not None, events or ()
        self._boot, self._reading, self._baseline, self._timers = boot, reading, baseline, timers
        # Without a boot id, a log that has begun again is the only sign of a reboot.
        if self._is_read and not boot.id and all(event.last < judged for event in self._events):
            judged = NO_LINE
        self._judged_before = self.judged = judged
        self._actions = [event for event in self._events if event.recovery_action is not None]

    def advance(self, known: Collection[Fault], tuning: Tuning) -> list[Fault]:
        recorded = {fault.key: fault for fault in known}
        logged = faults_in(self._events, self._reading)
        faults = []
        for key in dict.fromkeys((*recorded, *logged)):
            before, lines = recorded.get(key), logged.get(key)
            if before and before.state is State.ACCEPTED:
                fault = self._after_acceptance(before, lines)
            elif before:
                fault = self._stepped(before, lines)
            elif lines and self._opens(lines) and tuning.counts(lines.fault):
                began = max(self._timers.now - lines.latest.age, 0)
                fault = self._stepped(replace(lines.fault, since=began), lines)
            else:
                continue
            self.judged = max(self.judged, fault.line)
            if fault.state is not State.CLOSED:
                faults.append(fault)
        return faults

    def _opens(self, lines: Logged) -> bool:
        """A line of a card that is not judged is passed over, so its repeats cost no write."""
        is_of_a_start = lines.fault.clears is Clears.WORKS
        if is_of_a_start and self._works(lines.fault) is Signal.OUT_OF_VIEW:
            return False
        event = lines.latest
        return event.last > self._judged_before if event.is_numbered else not event.may_be_mended

    def _after_acceptance(self, accepted: Fault, lines: Logged | None) -> Fault:
        closed = replace(accepted, state=State.CLOSED)
        if lines is None or lines.latest.last <= accepted.line:
            return closed
        # The record lags behind a line that keeps coming, so these may be from before `accept`.
        if self._timers.now - accepted.quiet_since <= _PROMPT:
            return replace(closed, line=lines.latest.last)
        return self._stepped(replace(closed, since=self._timers.now), lines)

    def _stepped(self, before: Fault, lines: Logged | None) -> Fault:
        event, answer = lines and lines.latest, self._reading.nvidia.answer(before.device)
        fault, is_repeat = before, False
        if event and event.last > before.line:
            is_repeat = True
            logged_at = max(self._timers.now - event.age, 0)
            fault = replace(before, line=event.last, quiet_since=logged_at, probed=Probed.NOT_YET)
        if fault.remedy is Remedy.RESET:
            fault = replace(fault, probed=_probed(fault.probed, event, answer))
        signal = self._signal(fault, event, answer, is_repeat)
        fault = replace(fault, state=next_state(before.state, signal))
        is_same_state = fault.state is before.state and fault.state is not State.CLOSED
        is_only_a_repeat = is_repeat and is_same_state
        if is_only_a_repeat and not self._timers.has_lasted(before.quiet_since, _NOTED_EVERY):
            return before
        return fault

    def _signal(self, fault: Fault, event: LogEvent | None, answer: Answer, is_new: bool) -> Signal:
        if self._is_repaired(fault, event, answer):
            return Signal.REPAIRED
        if fault.clears is Clears.WORKS:
            return self._until_it_works(fault)
        if fault.remedy is not Remedy.RESET or answer in (Answer.RESET, Answer.UNSUPPORTED):
            return Signal.PRESENT
        if answer is Answer.UNLOADED and fault.state is not State.CLOSED:
            return Signal.NO_DRIVER
        if fault.check == "recovery-action":
            # This line is the driver's own request.
            return Signal.PRESENT if is_new else Signal.UNREADABLE
        if answer is Answer.NO_RESET:
            return self._unasked(fault)
        return self._unanswered(fault, answer, is_new)

    def _works(self, fault: Fault) -> Signal:
        match fault.subject:
            case "nvidia-start":
                return self._reading.nvidia.works(fault.device)
            case "amdgpu-start":
                return self._reading.amd.works(fault.device)
            case _:
                return self._reading.ports.works(fault.device, self._baseline)

    def _until_it_works(self, fault: Fault) -> Signal:
        signal = self._works(fault)
        is_undecided = fault.state in (State.CLOSED, State.SUSPECTED)
        if signal is Signal.UNREADABLE and is_undecided:
            return Signal.PASSING
        if signal is not Signal.CLEAN:
            return signal
        # A line is reported at once, so the reading beside it may be from before the failure.
        is_stale = is_undecided and not self._timers.is_over(Wait.POLL, fault.quiet_since)
        return Signal.PASSING if is_stale else Signal.REPAIRED

    def _unanswered(self, fault: Fault, answer: Answer, is_new: bool) -> Signal:
        """Judges an Xid that calls for a reset while the driver says nothing of its GPU."""
        if fault.state is State.CLOSED and self._timers.now - fault.quiet_since >= FADES_AFTER:
            return Signal.UNASKED_FOR_LONG
        if is_new and answer is Answer.AWAITED:
            # The label does not wait for the probe, but a condition does.
            return Signal.UNREADABLE if fault.state is State.OPEN else Signal.UNASKED
        # A line is reported before its probe. If that probe fails, the driver has never answered.
        has_failed_since = answer is Answer.FAILS and fault.probed is Probed.NOT_YET
        if is_new or (has_failed_since and fault.state is State.UNBACKED):
            return Signal.PRESENT
        return Signal.UNREADABLE

    def _unasked(self, fault: Fault) -> Signal:
        is_quiet = self._timers.has_lasted(fault.quiet_since, FADES_AFTER)
        return Signal.UNASKED_FOR_LONG if is_quiet else Signal.UNASKED

    def _is_repaired(self, fault: Fault, event: LogEvent | None, answer: Answer) -> bool:
        if self._is_read and not self._boot.id and event is None:
            return True
        if fault.remedy is Remedy.RESET and self._is_reset(fault, answer):
            return True
        if fault.subject == "nvidia-start" and self._boot.driver_line > fault.line:
            return True
        if any(ends(later, fault) for later in self._events if later.last > fault.line):
            return True
        if fault.check != "recovery-action":
            return False
        # A request stands until the driver logs another, or answers that it has none.
        others = (one for one in self._actions if one.device == fault.device and one != event)
        is_probed = event.probed is not Probed.NOT_YET if event else self._is_read
        is_withdrawn = is_probed and answer is Answer.NO_RESET
        return is_withdrawn or any(other.last > fault.line for other in others)

    def _is_reset(self, fault: Fault, answer: Answer) -> bool:
        if self._is_read and self._boot.driver_line > fault.line:
            return True
        # With no log to show it, a driver that was seen unloaded and now answers was loaded again.
        has_answered = answer in (Answer.RESET, Answer.NO_RESET, Answer.UNSUPPORTED)
        if not self._is_read and fault.state is State.UNVERIFIED and has_answered:
            return True
        if fault.probed is Probed.ASKED and answer is Answer.NO_RESET:
            return True
        of_gpu = (action for action in self._actions if action.device == fault.device)
        return _last_request_ended(of_gpu, answer) > fault.line


def _probed(recorded: Probed, event: LogEvent | None, answer: Answer) -> Probed:
    """Only a probe that came after the last line shows that a later reset has covered that line."""
    of_answer = {Answer.RESET: Probed.ASKED, Answer.NO_RESET: Probed.UNASKED}
    latest = event.probed if event else of_answer.get(answer, Probed.NOT_YET)
    return recorded if recorded is Probed.ASKED or latest is Probed.NOT_YET else latest


def _last_request_ended(actions: Iterable[LogEvent], answer: Answer) -> int:
    """Returns the line up to which one GPU's changes of the recovery action show a reset."""
    # The line of a request may have left the ring before that of its end.
    ended, was_reset_asked = NO_LINE, True
    for action in sorted(actions, key=lambda action: action.last):
        if action.recovery_action:
            was_reset_asked = asks_for_reset(action.recovery_action)
        is_followed = action.probed is not Probed.NOT_YET and answer is Answer.NO_RESET
        if was_reset_asked and (action.recovery_action == 0 or is_followed):
            ended = action.last
    return ended
