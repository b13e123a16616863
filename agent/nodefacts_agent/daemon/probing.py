"""When NVML may be probed. The clock is an argument."""

from dataclasses import dataclass

from nodefacts_core.facts.model import Facts, Section, SectionState, unknown

# The Operator's driver manager removes the modules one by one, with one try each, and a probe
# would hold the next one open.
UNLOAD_QUIET = 20.0
# A probe that takes longer than this loads the driver's state anew each time.
SLOW_PROBE = 5.0
# After a slow probe, the poll skips NVML for this many times as long, up to a limit.
_BACKOFF_FACTOR, _MAX_BACKOFF = 20, 600.0
LONG_PAUSE = 3600.0

_PAUSED = unknown("the GPU Operator has paused NVML on this node", pending=True)
_PAUSED_FOR_LONG = unknown(
    "the GPU Operator has kept NVML paused on this node for over an hour, so its GPU labels may be "
    "old; look for an nvidia.com/gpu.deploy label that says paused-for, and at the driver's pod"
)


def needs_watching(facts: Facts, are_gpus_calm: bool, is_log_followed: bool) -> bool:
    """Whether each poll must probe, since no cheap signal can stand in for NVML now."""
    nvml = facts["gpu.device"]
    if nvml.state is SectionState.ABSENT:
        return False
    if nvml.state is SectionState.UNKNOWN or facts.unread("gpu.device") or not are_gpus_calm:
        return True
    # The kernel log is what tells of a lost GPU, and a probe is what clears its Xids.
    if not is_log_followed or facts.instances("health.log"):
        return True
    is_mig_pending = any(
        gpu.get("mig_pending") not in (None, gpu.get("mig_enabled"))
        for gpu in facts.instances("gpu.device")
    )
    return is_mig_pending or bool(facts.instances("gpu.lost"))


@dataclass(slots=True)
class Probing:
    # The master has asked for a second reading, and the next probe is part of it.
    owes_report: bool = False
    _quiet_until: float = 0
    _backoff_until: float = 0
    _paused_since: float | None = None

    def driver_is_leaving(self, now: float) -> None:
        self._quiet_until = now + UNLOAD_QUIET

    def quiet_for(self, now: float) -> float:
        """Return the seconds for which no probe at all may start."""
        return max(self._quiet_until - now, 0)

    def probed(self, seconds: float, now: float) -> None:
        backoff = min(seconds * _BACKOFF_FACTOR, _MAX_BACKOFF) if seconds > SLOW_PROBE else 0
        self._backoff_until = now + backoff

    def is_backing_off(self, now: float) -> bool:
        """Whether the poll should leave NVML out. An event or the master still starts a probe."""
        return now < self._backoff_until

    def set_paused(self, paused: bool, now: float) -> None:
        if not paused:
            self._paused_since = None
        elif self._paused_since is None:
            self._paused_since = now

    def paused_section(self, now: float) -> Section:
        is_long = self._paused_since is not None and now - self._paused_since >= LONG_PAUSE
        return _PAUSED_FOR_LONG if is_long else _PAUSED
