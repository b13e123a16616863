"""The states of GPUs that take more than one probe to know."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nodefacts_agent.nvml.probe_health import CALLS as HEALTH_CALLS
from nodefacts_agent.nvml.reading import Device, Pcie
from nodefacts_agent.signals.trends import Trend
from nodefacts_core.facts.model import Feature, Instance

# NVLinks and ports train for minutes after a boot, a driver's start or a GPU's reset.
SETTLING = 600.0
_QUIET = 600.0
# The reasons that hardware gives. Idleness and the power cap are no faults.
_SLOWDOWNS = {0x40: "thermal", 0x80: "power-brake", 0x8: "hardware"}
_SLOW_POLLS, _SLOW_WINDOW, _SLOW_SHARE = 3, 600.0, 0.6
_MOST_CRC_ERRORS_A_MINUTE = 100 * 60
# GT/s by PCIe generation. The standard allows one bit error in 10^12, which is 0.06 a minute
# for each GT/s and lane.
_SPEEDS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}
_REPLAYS_A_MINUTE = 0.06


@dataclass(frozen=True, slots=True)
class _Poll:
    at: float
    slowdown: str


def _each_minute() -> Trend:
    return Trend(60, _QUIET)


@dataclass(slots=True)
class _Gpu:
    last: Instance | None = None
    links: tuple[object, ...] | None = None
    polls: deque[_Poll] = field(default_factory=lambda: deque(maxlen=1200))
    nvlink_retries: Trend = field(default_factory=_each_minute)
    nvlink_crc: Trend = field(default_factory=_each_minute)
    replays: Trend = field(default_factory=_each_minute)


class GpuHistory:
    def __init__(self) -> None:
        self._gpus: dict[str, _Gpu] = {}
        self._is_interrupted = False
        self._driver: str | None = None
        self._settles_at = -math.inf

    def interrupt(self) -> None:
        """The driver is away or being worked on, so its links will train again."""
        self._is_interrupted = True

    def add(
        self,
        states: Feature,
        devices: Sequence[Device],
        driver: str | None,
        is_booting: bool,
        now: float,
    ) -> Feature:
        """`gpu.state`, with what the probes so far show together."""
        if self._is_interrupted or self._driver not in (None, driver):
            self._settles_at = now + SETTLING
        self._is_interrupted, self._driver = False, driver
        before, self._gpus = self._gpus, {}
        instances = []
        for state in states.instances or ():
            name = state.get("pci_address", state["index"])
            gpu = self._gpus[name] = before.get(name) or _Gpu()
            device = devices[int(state["index"])]
            # A call that fails does not say that its fault is gone.
            if gpu.last and not device.errors.keys().isdisjoint(HEALTH_CALLS):
                state = {**gpu.last, **state}
            if gpu.last and _was_reset(gpu.last, state):
                self._settles_at = now + SETTLING
            gpu.last = state
            found = {**state, **_over_time(gpu, device, now)}
            if _links_changed(gpu, device) or is_booting or now < self._settles_at:
                found["settling"] = "true"
            instances.append(found)
        return replace(states, instances=instances)


def _was_reset(before: Instance, after: Instance) -> bool:
    return before.get("recovery_action", "0") != "0" and after.get("recovery_action") == "0"


def _links_changed(gpu: _Gpu, device: Device) -> bool:
    """Links count once two probes agree on them."""
    fabric = device.fabric
    links = (device.nvlinks, fabric and (fabric.state, fabric.status, fabric.health_mask))
    before, gpu.links = gpu.links, links
    return before is not None and before != links


def _over_time(gpu: _Gpu, device: Device, now: float) -> dict[str, str]:
    found = {}
    if slowdown := _lasting_slowdown(gpu.polls, device.throttle_reasons or 0, now):
        found["slowdown"] = slowdown
    errors, pcie = device.nvlink_errors, device.pcie or Pcie()
    retries = errors.replay + errors.recovery if errors else None
    is_retrying = gpu.nvlink_retries.is_alarming(retries, 0, now)
    crc = errors.crc if errors else None
    if gpu.nvlink_crc.is_alarming(crc, _MOST_CRC_ERRORS_A_MINUTE, now) or is_retrying:
        found["nvlink_errors"] = "true"
    speed = _SPEEDS.get(pcie.max_generation or 0, max(_SPEEDS.values()))
    if gpu.replays.is_alarming(pcie.replays, (pcie.width or 16) * speed * _REPLAYS_A_MINUTE, now):
        found["pcie_replays"] = "true"
    return found


def _lasting_slowdown(polls: deque[_Poll], reasons: int, now: float) -> str:
    """The reason for a slowdown in three probes running, or for six of the last ten minutes."""
    polls.append(_Poll(now, next((name for bit, name in _SLOWDOWNS.items() if reasons & bit), "")))
    while len(polls) > _SLOW_POLLS and polls[0].at <= now - _SLOW_WINDOW:
        polls.popleft()
    slow = [poll.slowdown for poll in polls if poll.slowdown]
    if len(slow) < _SLOW_POLLS:
        return ""
    is_running = all(poll.slowdown for poll in list(polls)[-_SLOW_POLLS:])
    # Probes in a burst, after some event, do not stand for ten minutes.
    covers_window = now - polls[0].at >= _SLOW_WINDOW * 0.8
    is_frequent = covers_window and len(slow) >= _SLOW_SHARE * len(polls)
    return slow[-1] if is_running or is_frequent else ""
