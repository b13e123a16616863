"""When NVML may be probed. The clock is an argument."""

import math
from dataclasses import dataclass

from nodefacts_agent.signals.xids import NUMBERED
from nodefacts_core.facts.devices import is_mig_pending
from nodefacts_core.facts.model import Facts, SectionState, unknown

# The Operator's driver manager removes the modules one by one, with one try each, and a probe
# would hold the next one open.
UNLOAD_QUIET = 20.0
# A probe that takes longer than this loads the driver's state anew each time.
SLOW_PROBE = 5.0
# After a slow probe, the poll skips NVML for this many times as long, up to a limit.
_BACKOFF_FACTOR, _MAX_BACKOFF = 20, 600.0
# A pause that is overdue may have been forgotten, so NVML is then probed this often.
OVERDUE_PAUSE = 600.0

PAUSED = unknown("the GPU Operator has paused NVML on this node", pending=True)


def needs_watching(facts: Facts, are_gpus_calm: bool, is_log_followed: bool) -> bool:
    """Whether each poll must probe, since no cheap signal can stand in for NVML now."""
    nvml = facts["gpu.device"]
    if nvml.state is SectionState.ABSENT:
        return False
    if nvml.state is SectionState.UNKNOWN or facts.unread("gpu.device") or not are_gpus_calm:
        return True
    # The kernel log is what tells of a lost GPU, and a probe is what shows a reset.
    if not is_log_followed or any(one["kind"] in NUMBERED for one in facts.instances("health.log")):
        return True
    is_changing = any(map(is_mig_pending, facts.instances("gpu.device")))
    return is_changing or bool(facts.instances("gpu.lost"))


@dataclass(slots=True)
class Probing:
    # The master has asked for a second reading, and the next probe is part of it.
    owes_report: bool = False
    _quiet_until: float = 0
    _backoff_until: float = 0
    _probed_at: float = -math.inf

    def driver_is_leaving(self, now: float) -> None:
        self._quiet_until = now + UNLOAD_QUIET

    def quiet_for(self, now: float, is_paused: bool = False) -> float:
        """Return the seconds for which no probe at all may start."""
        until = max(self._quiet_until, self._probed_at + OVERDUE_PAUSE if is_paused else 0)
        return max(until - now, 0)

    def probed(self, seconds: float, now: float) -> None:
        backoff = min(seconds * _BACKOFF_FACTOR, _MAX_BACKOFF) if seconds > SLOW_PROBE else 0
        self._probed_at, self._backoff_until = now, now + backoff

    def is_backing_off(self, now: float) -> bool:
        """Whether the poll should leave NVML out. An event or the master still starts a probe."""
        return now < self._backoff_until
