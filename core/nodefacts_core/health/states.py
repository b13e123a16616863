"""Taking the faults that come from a state, in NVML or sysfs, one step on in their life."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from nodefacts_core.health.baseline import NVIDIA, Baseline
from nodefacts_core.health.census import Census
from nodefacts_core.health.checks import CHECKS, Clears, Level
from nodefacts_core.health.faults import (
    EXPECT,
    PCI,
    PORTS,
    Fault,
    Finding,
    Key,
    Tuning,
    Weight,
    finding,
)
from nodefacts_core.health.life import Signal, State, next_state
from nodefacts_core.health.machine import Identities
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot
from nodefacts_core.health.unexpected import Unexpected
from nodefacts_core.health.vendor import VendorHealth
from nodefacts_core.health.waits import Timers, Wait

# Clouds rent out so many GPUs of a board, and some hide their hypervisor well.
_PARTS_OF_A_BOARD = (1, 2, 4)
# It stands for the device of a GPU whose address has never been seen.
_BOARD = "board"


def by_key(findings: Iterable[Finding], tuning: Tuning) -> dict[Key, Finding]:
    """The evidence for a check that is turned off opens nothing, but it clears nothing either."""
    return {
        one.fault.key: one if tuning.counts(one.fault) else one._replace(weight=Weight.HINT)
        for one in findings
    }


@dataclass(slots=True)
class StateJudge:
    reading: Reading
    seen: Identities
    census: Census
    baseline: Baseline
    boot: Boot
    timers: Timers
    # This reading is the first of a new boot, or the first for a new baseline.
    is_new_boot: bool
    is_new_baseline: bool

    def findings(self, tuning: Tuning) -> dict[Key, Finding]:
        reading, baseline = self.reading, self.baseline
        found = [
            *(one for vendor in reading.vendors for one in self._of_vendor(vendor)),
            *self._short_boards(),
            *reading.ports.faults(baseline, self.boot, self.census.may_be_moved),
            *reading.pcie.faults,
        ]
        return by_key(found, tuning)

    def advance(
        self, known: Collection[Fault], findings: dict[Key, Finding], unexpected: Unexpected
    ) -> list[Fault]:
        if not (known or findings):
            return []
        carried = (self._carried_over(fault) for fault in known)
        recorded = {fault.key: fault for fault in carried if fault.state is not State.CLOSED}
        faults = []
        for key in dict.fromkeys((*recorded, *findings)):
            found = findings.get(key)
            if found and found.weight is not Weight.HINT:
                faults.append(self._with_evidence(recorded.get(key), found))
            elif before := recorded.get(key):
                if found:
                    signal = self._doubted(before)
                elif before.source == EXPECT:
                    signal = unexpected.without_finding(before)
                else:
                    signal = self._without_evidence(before)
                faults.append(self._after(before, signal))
        return [fault for fault in faults if fault.state is not State.CLOSED]

    def _of_vendor(self, vendor: VendorHealth) -> Iterator[Finding]:
        devices = self.census.devices.get(vendor.name, {})
        worked = [address for address in vendor.driverless if devices.get(address, Device()).uuid]
        yield from vendor.faults(self.baseline, self.boot, worked)
        yield from self._missing_gpus(vendor)

    def _short_boards(self) -> Iterator[Finding]:
        """The NVSwitches show that GPUs are missing which the baseline has never had."""
        expected, most = self.reading.gpus_of_boards, self._most_gpus()
        if most is None or most >= expected or self.baseline.is_accepted:
            return
        detail = f"its NVSwitches are those of {expected} GPUs, and the node has shown {most}"
        found = finding(PCI, "gpu-missing", _BOARD, detail)
        if most in _PARTS_OF_A_BOARD:
            yield Finding(found.changed(level=Level.WARN).fault, Weight.HINT)
        else:
            yield found.changed(subject=NVIDIA, wait=Wait.CONFIRM)

    def _most_gpus(self) -> int | None:
        """Returns the most NVIDIA GPUs that the node has had, or None if they cannot be counted."""
        present = self.census.present.get(NVIDIA)
        return None if present is None else max(len(present), len(self.baseline.of(NVIDIA)))

    def _missing_gpus(self, vendor: VendorHealth) -> Iterator[Finding]:
        had = self.baseline.of(vendor.name)
        present = self.census.present.get(vendor.name, had)
        for address in had:
            if address not in present:
                detail = f"the node has {len(present)} of the {len(had)} GPUs that it once had"
                wait = Wait.CONFIRM if address in self.census.may_be_moved else Wait.NONE
                found = finding(PCI, "gpu-missing", address, detail)
                yield found.changed(subject=vendor.name, wait=wait)

    def _carried_over(self, fault: Fault) -> Fault:
        """Applies what has happened to the machine or to the card, whatever the evidence is now."""
        if self._has_left_the_baseline(fault):
            return self._after(fault, Signal.REPAIRED)
        if self._vendor_of(fault):
            fault = self._following_its_card(fault)
        if not self.is_new_boot:
            return fault
        if fault.clears is Clears.BOOT or fault.state in (State.SUSPECTED, State.RECOVERING):
            return self._after(fault, Signal.REPAIRED)
        return self._after(fault, Signal.NO_DRIVER) if self._vendor_of(fault) else fault

    def _has_left_the_baseline(self, fault: Fault) -> bool:
        if fault.check == "gpu-lost" and (vendor := self._vendor_of(fault)):
            return self.is_new_baseline and fault.device in vendor.driverless
        is_dropped = f"{fault.device}/{fault.subject}" in self.census.dropped_ports
        return CHECKS[fault.check].is_of_baseline and (self.is_new_baseline or is_dropped)

    def _following_its_card(self, fault: Fault) -> Fault:
        seen = self.seen[fault.source]
        for address, device in seen.items():
            if fault.uuid and device.uuid == fault.uuid:
                return replace(fault, device=address)
        fault = replace(fault, device=self.census.moved.get(fault.device, fault.device))
        in_its_place = seen[fault.device].uuid if fault.device in seen else ""
        is_replaced = bool(fault.uuid and in_its_place)
        # A card that is neither there nor missed has been given up.
        present = self.census.present.get(fault.source)
        is_given_up = (
            present is not None
            and ":" in fault.device
            and fault.device not in (*present, *self.baseline.of(fault.source))
        )
        return self._after(fault, Signal.REPAIRED) if is_replaced or is_given_up else fault

    def _with_evidence(self, before: Fault | None, found: Finding) -> Fault:
        state = before.state if before else State.CLOSED
        since = before.since if before else self.timers.now
        wait = self.timers.longer(before.wait, found.fault.wait) if before else found.fault.wait
        is_training = found.weight is Weight.TRAINING
        if state in (State.CLOSED, State.SUSPECTED):
            is_over = not is_training and self.timers.is_over(wait, since)
            signal = Signal.PRESENT if is_over else Signal.PASSING
        elif before and is_training:
            return self._after(before, Signal.UNREADABLE)
        else:
            # What was a fault once needs no wait to be one again.
            signal = Signal.PRESENT
        after = next_state(state, signal)
        wait = wait if after is State.SUSPECTED else Wait.NONE
        fault = replace(found.fault, state=after, since=since, wait=wait)
        if before and after is state and CHECKS[fault.check].keeps_detail:
            return replace(fault, detail=before.detail)
        return fault

    def _doubted(self, fault: Fault) -> Signal:
        vendor = self._vendor_of(fault)
        return Signal.NO_DRIVER if vendor and vendor.is_driver_unloaded else Signal.UNREADABLE

    def _without_evidence(self, fault: Fault) -> Signal:
        signal = self._what_its_source_says(fault)
        if signal is not Signal.CLEAN:
            return signal
        # A boot counts as a repair, so no quiet time follows it.
        has_booted = self.is_new_boot or self.boot.is_starting
        if has_booted or fault.state not in (State.OPEN, State.RECOVERING):
            return Signal.REPAIRED
        since = fault.quiet_since if fault.state is State.RECOVERING else self.timers.now
        is_quiet = self.timers.has_lasted(since, CHECKS[fault.check].quiet_seconds)
        return Signal.REPAIRED if is_quiet else Signal.CLEAN

    def _what_its_source_says(self, fault: Fault) -> Signal:
        if vendor := self._vendor_of(fault):
            return Signal.NO_DRIVER if vendor.is_driver_unloaded else vendor.without_finding(fault)
        if fault.source == PORTS:
            return self.reading.ports.without_finding(fault, self.baseline)
        if fault.device == _BOARD:
            # Switches that are out of sight do not bring a GPU back.
            is_judged = self.reading.gpus_of_boards and self._most_gpus() is not None
            return Signal.CLEAN if is_judged else Signal.UNREADABLE
        if fault.check == "gpu-missing":
            return Signal.CLEAN if fault.subject in self.census.present else Signal.UNREADABLE
        return self.reading.pcie.without_finding(fault)

    def _after(self, fault: Fault, signal: Signal) -> Fault:
        state = next_state(fault.state, signal)
        if state is State.RECOVERING and fault.state is not State.RECOVERING:
            return replace(fault, state=state, quiet_since=self.timers.now)
        return replace(fault, state=state)

    def _vendor_of(self, fault: Fault) -> VendorHealth | None:
        """Returns None unless only a vendor's driver can judge the fault."""
        return next((one for one in self.reading.vendors if one.name == fault.source), None)
