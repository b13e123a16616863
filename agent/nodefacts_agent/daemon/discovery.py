"""Keeping a machine's facts current: on events, and on a slow poll as the backstop."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from nodefacts_agent.daemon.following import follow_log
from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.probing import PAUSED, SLOW_PROBE, Probing, needs_watching
from nodefacts_agent.daemon.schedule import ProbeRule, Reply, Round, Schedule
from nodefacts_agent.jobs.witness import Witness
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import SLOW_START
from nodefacts_agent.reading.scanner import Machine, Scanner
from nodefacts_agent.signals.xids import News
from nodefacts_agent.sources.base import NOT_YET
from nodefacts_core.base.once import Once
from nodefacts_core.facts.catalog import FEATURES, NVML_FEATURES, SOURCES
from nodefacts_core.facts.jobs import SECTION as JOBS
from nodefacts_core.facts.jobs import Occasion
from nodefacts_core.facts.model import ABSENT, TURNED_OFF, Facts, Section, SectionState
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# Events come in bursts. Waiting this long after the first gathers most, and later ones start
# another round.
DEBOUNCE = 0.05
# Each probe is a process, so a storm of device events must not run them back to back.
PROBE_PAUSE = 0.5
# A line of the kernel log that keeps coming is reported no more often than this.
REPEAT_PAUSE = 1.0

_ON_PCI = frozenset({"pci", "gpu", "accelerator"})


class Discovery:
    def __init__(self, machine: Machine, outbox: Outbox, kubelet_root: str = "") -> None:
        self._machine = machine
        self._scanner = Scanner(machine)
        self._health = self._scanner.health
        self._witness = Witness(machine, self._health.log.for_jobs, kubelet_root, self._store_jobs)
        self._outbox = outbox
        self.settings = Settings()
        self._facts = Facts(dict.fromkeys(FEATURES, NOT_YET))
        self._facts["network.lldp"] = ABSENT
        self._read_at: dict[str, float] = {}
        self._configured, self._reconfigured = asyncio.Event(), asyncio.Event()
        self._schedule = Schedule()
        self._woken = asyncio.Event()
        self._probe_due = asyncio.Event()
        self._probe: asyncio.Task[None] | None = None
        self._probing = Probing()
        self._fingerprint_at_probe: object = None
        self._said = Once()
        self._next_repeat = 0.0
        self._repeat_timer: asyncio.TimerHandle | None = None

    def configure(self, settings: Settings) -> None:
        if self._configured.is_set() and settings == self.settings:
            return
        if settings.nvml_paused != self.settings.nvml_paused:
            log.info(
                "NVML probing %s",
                "pauses for the GPU Operator" if settings.nvml_paused else "resumes",
            )
            if settings.nvml_paused:
                self._health.gpus.interrupt()
        self.settings = settings
        self._schedule.interval = settings.interval
        self._configured.set()
        self._reconfigured.set()
        if self._probe and not settings.may_probe:
            self._probe.cancel()
        self.wake(SOURCES, Reply.AFTER_FILES)

    def refresh(self) -> None:
        """Read everything again. The master ends a wait on the report, so NVML must be new too."""
        answers = self._facts["gpu.device"].state is SectionState.OK
        if answers and self._outbox.report and self.settings.may_probe_at_once:
            # The master also asks to learn whether this agent is alive, and a probe can be slow.
            self._outbox.heartbeat()
            self.wake(SOURCES, Reply.AFTER_PROBE)
        else:
            self.wake(SOURCES, Reply.AFTER_FILES)

    def list_pods(self, is_for_a_fault: bool) -> None:
        self._witness.wake(Occasion.FAULT if is_for_a_fault else Occasion.QUESTION)

    def driver_is_leaving(self) -> None:
        self._probing.driver_is_leaving(time.monotonic())
        self._health.gpus.interrupt()
        if self._probe:
            self._probe.cancel()
        self.wake(["gpu"])

    def store_lldp(self, lldp: Section) -> None:
        if self._store({"network.lldp": lldp}) and self._outbox.report:
            self._publish()

    def wake(self, sources: Collection[str], reply: Reply = Reply.NONE) -> None:
        self._schedule.wake(sources, reply)
        self._woken.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # The log is followed from the start, so that a fault moves this agent up the queue.
            tasks.create_task(follow_log(self._machine, self._health.log, self._store_log))
            # Until the master has spoken, it is not known whether NVML may be touched.
            await self._configured.wait()
            tasks.create_task(self._read_files())
            tasks.create_task(self._read_nvml())
            tasks.create_task(self._witness.run())

    def _store_log(self) -> None:
        news = self._health.log.xids.news
        if not self._outbox.report and news is News.FAULT:
            self._outbox.hurry(Urgency.HEALTH)
        if not self._outbox.report or not self.settings.wants("health.log"):
            return
        self._witness.wake()
        if news is News.REPEAT and (left := self._next_repeat - time.monotonic()) > 0:
            if self._repeat_timer is None:
                self._repeat_timer = asyncio.get_running_loop().call_later(left, self._store_repeat)
            return
        self._health.log.xids.news = News.NONE
        if news is News.REPEAT:
            self._next_repeat = time.monotonic() + REPEAT_PAUSE
        is_news = news is not News.NONE or self._facts["health.log"].state is SectionState.UNKNOWN
        if is_news and self._store(self._health.log_sections(self._facts)):
            self._publish()
        if news is News.FAULT:
            self._probe_due.set()

    def _store_jobs(self) -> None:
        # The log goes along, since the master takes a sighting that comes first for an older one's.
        if self._store(self._jobs()) and self._outbox.report:
            self._store(self._health.log_sections(self._facts))
            self._publish()

    def _jobs(self) -> dict[str, Section]:
        has_gpu = self._facts.instances("gpu.pci") or self._facts.instances("amd.card")
        return {JOBS: self._witness.section(bool(has_gpu))}

    def _store_repeat(self) -> None:
        self._repeat_timer = None
        self._store_log()

    async def _read_files(self) -> None:
        while True:
            await wait_at_most(self._woken.wait(), self._schedule.until_poll(time.monotonic()))
            # The first round does not wait for more events, since it reads everything anyway.
            if self._woken.is_set() and self._outbox.report:
                await asyncio.sleep(DEBOUNCE)
            self._woken.clear()
            await self._run_round(self._schedule.next(time.monotonic()))

    async def _run_round(self, due: Round) -> None:
        settings, polled = self.settings, SOURCES if due.is_poll else ()
        sections = await self._scanner.read_files(due.sources, settings, polled)
        cards, before = sections.get("health.pci"), self._facts["health.pci"]
        if cards and cards.feature and cards != before and not due.sources >= _ON_PCI:
            # A card's link or driver has changed, as it does when the card falls off the bus.
            self.wake(_ON_PCI)
        if settings.nvml_paused and not settings.pause_is_overdue:
            sections |= dict.fromkeys(NVML_FEATURES, PAUSED)
        elif due.probe is not ProbeRule.NEVER:
            pci = sections.get("gpu.pci", self._facts["gpu.pci"])
            is_new = pci.feature != self._facts["gpu.pci"].feature
            if is_new and pci.state is not SectionState.UNKNOWN:
                # Set against the last probe, the new PCI list would look like a fault.
                sections |= dict.fromkeys(NVML_FEATURES, NOT_YET)
            if is_new or self._is_probe_due(due.probe):
                self._probe_due.set()
        changed = self._store(sections)
        changed |= self._store(self._health.log_sections(self._facts) | self._jobs())
        if not settings.follow_virtual_interfaces:
            changed.discard("network.virtual")
        if changed or Reply.AFTER_FILES in due.reply:
            self._publish()
        elif due.is_poll:
            self._outbox.heartbeat()
        if Reply.AFTER_PROBE in due.reply:
            self._probing.owes_report = True

    def _is_probe_due(self, rule: ProbeRule) -> bool:
        if rule is ProbeRule.ALWAYS or self._scanner.nvml_fingerprint != self._fingerprint_at_probe:
            return True
        if self._probing.is_backing_off(time.monotonic()):
            return False
        if rule is ProbeRule.UNLESS_BACKING_OFF:
            return True
        return needs_watching(self._facts, self._health.gpus.is_calm, self._health.log.is_followed)

    async def _read_nvml(self) -> None:
        while True:
            await self._probe_due.wait()
            while quiet := self._probing.quiet_for(time.monotonic(), self.settings.nvml_paused):
                self._reconfigured.clear()
                await wait_at_most(self._reconfigured.wait(), quiet)
            self._probe_due.clear()
            if not self.settings.may_probe:
                continue
            if self.settings.nvml_paused:
                self._probe_due.set()  # The next one follows as soon as the pause allows.
            self._probe = asyncio.create_task(self._probe_once())
            try:
                await asyncio.wait([self._probe])
            finally:
                self._probe.cancel()
            if not self._probe.cancelled():
                self._probe.result()
                await asyncio.sleep(PROBE_PAUSE)

    async def _probe_once(self) -> None:
        pci = self._facts["gpu.pci"].feature
        self._fingerprint_at_probe = self._scanner.nvml_fingerprint
        owes_report, started = self._probing.owes_report, time.monotonic()
        outcome = await self._scanner.read_nvml(self._facts, self.settings)
        if owes_report:
            self._probing.owes_report = False
        seconds = time.monotonic() - started
        self._probing.probed(seconds, time.monotonic())
        if seconds > SLOW_PROBE and isinstance(outcome, Reading) and self._said.is_new("slow"):
            log.warning("NVML took %.0fs, so it is probed less often; %s", seconds, SLOW_START)
        if isinstance(outcome, Reading):
            self._witness.names.learn_nvidias(outcome)
        # If PCI changed meanwhile, this answer is about the old devices and another probe is due.
        if pci != self._facts["gpu.pci"].feature:
            return
        if self._store(self._health.after_probe(outcome, self._facts, started)) or owes_report:
            self._publish()

    def _store(self, sections: Mapping[str, Section]) -> set[str]:
        changed = set()
        for name, section in sections.items():
            before = self._facts[name]
            if section.state is SectionState.UNKNOWN:
                section = replace(section, feature=before.feature)
            else:
                self._read_at[name] = time.monotonic()
            if section != before:
                changed.add(name)
                self._facts[name] = section
                if name == "gpu.device" or name not in NVML_FEATURES:
                    _log_change(name, before, section)
        return changed

    def _publish(self) -> None:
        report = Facts()
        for name, section in self._facts.items():
            if not self.settings.wants(name):
                section = TURNED_OFF
            elif section.state is SectionState.UNKNOWN and section.feature:
                section = replace(section, age=time.monotonic() - self._read_at[name])
            report[name] = section
        self._outbox.publish(report)


def _log_change(name: str, before: Section, after: Section) -> None:
    if after.state is SectionState.UNKNOWN and not after.pending:
        log.warning("%s is unknown, and its labels stay as they are: %s", name, after.reason)
    elif before.state is SectionState.UNKNOWN and not before.pending and not after.pending:
        log.info("%s can be read again", name)
    said = before.feature.notes if before.feature else ()
    for note in after.feature.notes if after.feature else ():
        if note not in said:
            log.warning("%s: %s", name, note)
