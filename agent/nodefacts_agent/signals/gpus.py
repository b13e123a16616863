"""The states of GPUs that take more than one probe to know."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from nodefacts_agent.nvml.features import UNSUPPORTED
from nodefacts_agent.nvml.probe import JOINING
from nodefacts_agent.nvml.probe_health import CALLS as HEALTH_CALLS
from nodefacts_agent.nvml.reading import NvmlDevice, Pcie
from nodefacts_agent.signals.trends import Trend
from nodefacts_core.facts.model import MORE, Feature, Instance
from nodefacts_core.health.waits import TRAINING_SECONDS

_CALLS = (*HEALTH_CALLS, "nvmlDeviceGetNvLinkState", "nvmlDeviceGetGpuFabricInfo")
_MENDED_BY_A_RESET = {
    "recovery_action": "0",
    "ecc_uncorrected": "false",
    "remap_pending": "false",
    "repair_pending": "false",
}
# 0x20 holds a GPU at its highest working temperature, and 0x40 is the emergency above that.
# Idleness and the power cap are no faults.
_SLOWDOWNS = {0x40: "thermal", 0x80: "power-brake", 0x20: "thermal", 0x8: "hardware"}
_SLOW_POLLS, _SLOW_WINDOW, _SLOW_SHARE = 3, 600.0, 0.6
_MOST_CRC_ERRORS_A_MINUTE = 100 * 60
# GT/s by PCIe generation. The standard allows one bit error in 10^12, which is 0.06 a minute
# for each GT/s and lane.
_SPEEDS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}
_REPLAYS_A_MINUTE = 0.06


class Start(Enum):
    """What has started so lately that links may train. A restarted agent can tell this too."""

    LONG_AGO = auto()
    MACHINE = auto()
    DRIVER = auto()


@dataclass(frozen=True, slots=True)
class _Poll:
    at: float
    slowdown: str


def _each_minute() -> Trend:
    return Trend(60)


@dataclass(slots=True)
class _Gpu:
    last: Instance | None = None
    most_links: int | None = None
    has_mig: bool = False
    settles_at: float = -math.inf
    polls: deque[_Poll] = field(default_factory=lambda: deque(maxlen=1200))
    nvlink_retries: Trend = field(default_factory=_each_minute)
    nvlink_crc: Trend = field(default_factory=_each_minute)
    replays: Trend = field(default_factory=_each_minute)


class GpuHistory:
    def __init__(self) -> None:
        self._gpus: dict[str, _Gpu] = {}
        self._listed: set[str] | None = None
        self._is_interrupted = False
        self._driver: str | None = None
        # Whether nothing in the last probe is amiss, or waits for the next to confirm or clear it.
        self.is_calm = False

    def interrupt(self) -> None:
        """The driver is away or being worked on, so its links will train again."""
        self._is_interrupted = True

    def add(
        self,
        states: Feature,
        devices: Sequence[NvmlDevice],
        driver: str | None,
        start: Start,
        now: float,
    ) -> Feature:
        """Return `gpu.state`, with what the probes so far show together."""
        seen = []
        for state in states.instances or ():
            name, device = state.get("pci_address", state["index"]), devices[int(state["index"])]
            gpu = self._gpus.setdefault(name, _Gpu())
            seen.append(_Seen(name, gpu, device, state))
        # One GPU's links end at the others, so whatever restarts it makes all of them train.
        listed = {one.name for one in seen}
        has_returned = self._listed is not None and not listed <= self._listed
        is_new_driver = self._is_interrupted or self._driver not in (None, driver)
        # A driver that has logged its start has its time to train from that line.
        is_new_driver = is_new_driver and start is not Start.DRIVER
        has_restarted = has_returned or is_new_driver or any(map(_was_reset, seen))
        self._listed, self._is_interrupted, self._driver = listed, False, driver

        instances = []
        for _, gpu, device, state in seen:
            if has_restarted:
                gpu.settles_at = now + TRAINING_SECONDS
            gpu.last, gpu.has_mig = {**(gpu.last or {}), **state}, _has_mig(device)
            found = {**state, **_over_time(gpu, device, now)}
            if _are_links_training(gpu, device, now):
                found["settling"] = "true"
            if start is not Start.LONG_AGO:
                found |= {"settling": "true", "starting": "true"}
            instances.append(found)
        # A call that fails does not say that its fault is gone.
        is_doubted = any(_has_failing_call(one.device) for one in seen)
        self.is_calm = not is_doubted and all(map(_is_calm, seen, instances))
        return replace(states, instances=instances, unread=frozenset({MORE} if is_doubted else ()))


class _Seen(NamedTuple):
    name: str
    gpu: _Gpu
    device: NvmlDevice
    state: Instance


def _is_calm(seen: _Seen, state: Instance) -> bool:
    gpu, device = seen.gpu, seen.device
    # No further probe can say more of a corrupt infoROM.
    raised = {name for name, value in state.items() if value == "true"} - {"inforom_corrupt"}
    has_fault = raised or state.get("recovery_action", "0") != "0"
    is_slow = any(poll.slowdown for poll in gpu.polls)
    lacks_links = (device.nvlinks or 0) < (gpu.most_links or 0)
    return not (has_fault or is_slow or lacks_links or _is_joining(device))


def _is_joining(device: NvmlDevice) -> bool:
    return device.fabric is not None and device.fabric.state in JOINING and not _has_mig(device)


def _has_failing_call(device: NvmlDevice) -> bool:
    return any(call in _CALLS and code not in UNSUPPORTED for call, code in device.errors.items())


def _has_mig(device: NvmlDevice) -> bool:
    return bool(device.mig and device.mig.current)


def _was_reset(seen: _Seen) -> bool:
    if (before := seen.gpu.last) is None:
        return False
    mended = (
        name
        for name, healthy in _MENDED_BY_A_RESET.items()
        if before.get(name, healthy) != healthy and seen.state.get(name) == healthy
    )
    return any(mended) or seen.gpu.has_mig != _has_mig(seen.device)


def _are_links_training(gpu: _Gpu, device: NvmlDevice, now: float) -> bool:
    """The time for that ends early once the links are all back."""
    up = device.nvlinks or 0
    if gpu.most_links and up >= gpu.most_links and not _is_joining(device):
        gpu.settles_at = -math.inf
    if now >= gpu.settles_at:
        gpu.most_links = max(gpu.most_links or 0, up)
    return now < gpu.settles_at


def _over_time(gpu: _Gpu, device: NvmlDevice, now: float) -> dict[str, str]:
    found = {}
    if slowdown := _frequent_slowdown(gpu.polls, device.throttle_reasons or 0, now):
        found["slowdown"] = slowdown
    elif slowing := gpu.polls[-1].slowdown:
        found["slowing"] = slowing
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


def _frequent_slowdown(polls: deque[_Poll], reasons: int, now: float) -> str:
    """The reason for a slowdown in six of the last ten minutes."""
    polls.append(_Poll(now, next((name for bit, name in _SLOWDOWNS.items() if reasons & bit), "")))
    while len(polls) > _SLOW_POLLS and polls[0].at <= now - _SLOW_WINDOW:
        polls.popleft()
    slow = [poll.slowdown for poll in polls if poll.slowdown]
    if len(slow) < _SLOW_POLLS:
        return ""
    # Probes in a burst, after some event, do not stand for ten minutes.
    covers_window = now - polls[0].at >= _SLOW_WINDOW * 0.8
    is_frequent = covers_window and len(slow) >= _SLOW_SHARE * len(polls)
    return slow[-1] if is_frequent else ""
