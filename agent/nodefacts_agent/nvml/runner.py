"""Running the probe: one child at most, with a timeout."""

import asyncio
import math
import os
import signal
import time
from contextlib import suppress

import msgspec

from nodefacts_agent.nvml.features import failure, features_of
from nodefacts_agent.nvml.library import Launch
from nodefacts_agent.nvml.loader import NAME
from nodefacts_agent.nvml.probe import NO_LIBRARY, QUICK, STARTED
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.facts.catalog import NVML_FEATURES, is_vfio_driver
from nodefacts_core.facts.devices import bound_elsewhere, is_tegra
from nodefacts_core.facts.model import ABSENT, MORE, Facts, Section, ok, unknown
from nodefacts_runtime.waiting import wait_at_most

_THOROUGH_EVERY = 86400.0
_XID = "look for Xid errors in this node's kernel log"
SLOW_START = (
    "without persistence mode a start takes seconds for each GPU, so run nvidia-persistenced, or "
    "raise gpu.probeTimeout"
)


class NoNvml(Unreadable):
    """There is no library or no driver. Whether that is a fault depends on what PCI shows."""


class NoLibrary(NoNvml):
    """No NVML library was found, or none can be loaded."""


class Prober:
    def __init__(self) -> None:
        self._child: asyncio.subprocess.Process | None = None
        # When the last thorough probe was, and what it found of each GPU's infoROM, by UUID.
        self._thorough_at = -math.inf
        self._driver: object = None
        self._inforoms: dict[str | None, bool | None] = {}

    async def read(self, launch: Launch | None, timeout: float, driver: object = None) -> Reading:
        """A probe is thorough once a day, and whenever the fingerprint `driver` has changed."""
        is_due = time.monotonic() - self._thorough_at >= _THOROUGH_EVERY
        is_thorough = is_due or driver != self._driver
        reading = await self._run(launch, timeout, is_thorough)
        if is_thorough:
            self._thorough_at, self._driver = time.monotonic(), driver
            self._inforoms = {device.uuid: device.inforom_corrupt for device in reading.devices}
        for device in reading.devices:
            device.inforom_corrupt = device.inforom_corrupt or self._inforoms.get(device.uuid)
        return reading

    async def _run(self, launch: Launch | None, timeout: float, is_thorough: bool) -> Reading:
        if launch is None:
            raise NoLibrary(f"{NAME} was not found; is the NVIDIA driver installed?")
        if self._child and not await self._ended(self._child):
            raise Unreadable(f"an earlier NVML probe is stuck in the driver; {_XID}")
        pipe = asyncio.subprocess.PIPE
        # The pipes carry UTF-8, whatever the locale is.
        environment = os.environ | {"PYTHONIOENCODING": "utf-8:surrogateescape"}
        if not is_thorough:
            environment[QUICK] = "true"
        try:
            child = self._child = await asyncio.create_subprocess_exec(
                *launch.command(timeout), stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError as error:
            raise Unreadable(f"cannot start the NVML probe: {error}") from None
        talk = asyncio.create_task(child.communicate(launch.stdin))
        try:
            in_time = await wait_at_most(asyncio.shield(talk), timeout)
        finally:
            if child.returncode is None:
                _kill(child.pid)
                await self._ended(child)
            if not talk.done():
                await wait_at_most(talk, 1)
        answer, noise = (b"", b"") if talk.cancelled() else talk.result()
        if in_time:
            return _parse(answer, noise.replace(STARTED, b""), child.returncode or 0)
        if STARTED in noise or talk.cancelled():
            raise Unreadable(f"NVML gave no answer in {timeout:g}s; {_XID}")
        raise Unreadable(
            f"NVML gave no answer in {timeout:g}s, as it was still starting; {SLOW_START}"
        )

    @staticmethod
    async def _ended(child: asyncio.subprocess.Process) -> bool:
        # A process that sleeps in the driver ignores even SIGKILL.
        return await wait_at_most(child.wait(), 1)


def _kill(pid: int) -> None:
    """End the probe and any helper that NVML has started, such as nvidia-modprobe."""
    import psutil  # Here, so that an agent whose probes all end well never pays for it.

    with suppress(psutil.Error):
        probe = psutil.Process(pid)
        for process in (*probe.children(recursive=True), probe):
            with suppress(psutil.Error):
                process.kill()


def _parse(answer: bytes, noise: bytes, status: int) -> Reading:
    last_words = noise.decode(errors="replace").strip().rpartition("\n")[2][:300]
    if status == NO_LIBRARY:
        raise NoLibrary(f"cannot load NVML ({last_words}); is the NVIDIA driver installed?")
    try:
        reading = msgspec.json.decode(answer, type=Reading)
    except msgspec.DecodeError:
        if status < 0:
            raise Unreadable(
                f"NVML crashed the probe: {signal.strsignal(-status)}; {_XID}"
            ) from None
        raise Unreadable(f"the NVML probe failed: {last_words or f'status {status}'}") from None
    if code := reading.errors.get("nvmlInit"):
        raise NoNvml(failure("nvmlInit", code))
    return reading


def needs_nvml(facts: Facts) -> bool:
    """Whether the host shows, or may hide, a GPU that a working NVML would list."""
    if is_tegra(facts):
        return True
    drivers = (gpu.get("driver", "") for gpu in facts.instances("gpu.pci"))
    return MORE in facts.unread("gpu.pci") or not all(map(is_vfio_driver, drivers))


def sections_of(outcome: Reading | Unreadable, facts: Facts) -> dict[str, Section]:
    if isinstance(outcome, Reading):
        try:
            features = features_of(outcome, facts.instances("gpu.pci"))
        except Unreadable as error:
            return sections_of(error, facts)
        return {name: ok(feature) for name, feature in features.items()}
    if not isinstance(outcome, NoNvml):
        return dict.fromkeys(NVML_FEATURES, unknown(str(outcome)))
    if not needs_nvml(facts):
        return dict.fromkeys(NVML_FEATURES, ABSENT)
    return dict.fromkeys(NVML_FEATURES, unknown(f"{_likely_cause(facts)}{outcome}"))


def _likely_cause(facts: Facts) -> str:
    if is_tegra(facts):
        return "a Tegra GPU is not supported without NVML, which needs JetPack 6 or later: "
    if others := bound_elsewhere(facts):
        return f"{others}: "
    return ""
