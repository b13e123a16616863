"""The health of NVIDIA's GPUs: those that NVML cannot reach, and those that it complains of."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto

from nodefacts_core.facts.devices import (
    bound_elsewhere,
    is_for_nvml,
    is_guest,
    is_recording,
    is_tegra,
    physical_gpus,
)
from nodefacts_core.facts.model import MORE, Code, Facts, Instance, Section, SectionState
from nodefacts_core.health.baseline import NVIDIA, Baseline, Counts
from nodefacts_core.health.checks import CHECKS, Remedy
from nodefacts_core.health.fabric import fabric_faults, is_joining
from nodefacts_core.health.faults import LONGEST_NAME, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.nvlink import Links
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot, GpuState, gpu_name, gpu_states
from nodefacts_core.health.vendor import Outage, Unreadable, without_driver
from nodefacts_core.health.waits import Wait
from nodefacts_core.health.xids import asks_for_reset, recovery_action

_SLOWDOWNS = {"thermal": "heat", "power-brake": "the power brake"}
# Every whole output of `nvidia-smi -q` has these, though perhaps as "not supported".
_ALWAYS_RECORDED = ("ecc_uncorrected", "retirement_pending", "slowing")
_PAUSED = Unreadable(Outage.AWAITED, "the GPU Operator has paused NVML on this node")


class Answer(Enum):
    """What the driver says now when it is asked for one GPU's recovery action."""

    RESET = auto()
    NO_RESET = auto()
    # The driver works, and does not have the question.
    UNSUPPORTED = auto()
    # The first probe has not ended.
    AWAITED = auto()
    FAILS = auto()
    # NVML is paused, or does not list the GPU.
    NOT_ASKED = auto()
    UNLOADED = auto()


class NvidiaHealth:
    name = NVIDIA

    def __init__(self, facts: Facts, is_paused: bool, has_switches: bool) -> None:
        nvml, cards = facts["gpu.device"], physical_gpus(facts)
        for_nvml = [card for card in cards if is_for_nvml(card)]
        is_listed = any(facts.instances(name) for name in ("gpu.pci", "gpu.device", "gpu.lost"))
        self.has_gpus = is_listed or is_tegra(facts) or is_recording(facts)
        self.unreadable = _unreadable(nvml, is_paused, is_needed=bool(for_nvml))
        self._is_recording = is_recording(facts)
        self._is_first_probe = nvml.is_awaited and not is_paused
        self.driverless: Collection[str] = {
            card.get("address", "?") for card in cards if not card.get("driver")
        }
        self._elsewhere = {card.get("address") for card in cards if card not in for_nvml}

        listed = () if self.unreadable else facts.instances("gpu.device")
        self._names = {gpu.get("index"): gpu_name(gpu) for gpu in listed}
        self._vbioses = {gpu.get("index"): gpu.get("vbios", "")[:LONGEST_NAME] for gpu in listed}
        self.answering: Collection[str] = set(self._names.values())
        self.model = min((gpu.get("name", "")[:100] for gpu in listed), default="")
        self.is_driver_unloaded = not listed and 0 < len(self.driverless) == len(for_nvml)
        self._lost = [] if self.unreadable else list(lost_gpus(facts))

        self._are_states_read = not self.unreadable and (
            facts["gpu.state"].state is not SectionState.UNKNOWN or not listed
        )
        self.states = gpu_states(facts) if self._are_states_read else {}
        # A call that fails leaves its element out, just as one that is not supported does.
        self._do_calls_fail = MORE in facts.unread("gpu.state") and bool(listed)
        self._is_fabric_unread = MORE in facts.unread("gpu.fabric")
        self.is_read_whole = self._are_states_read and not self._do_calls_fail
        self._state_faults = [one for gpu in self.states.values() for one in _state_faults(gpu)]
        self._fabric_faults = list(fabric_faults(self.states.values(), has_switches))
        self.is_read_in_part = not facts.unread("gpu.state").isdisjoint(_ALWAYS_RECORDED)

        # A GPU that is passed through may take the switches, or the far end of a bridge, with it.
        linked = self.states.values() if for_nvml == cards else ()
        self.is_in_guest = is_guest(facts) or any(gpu.is_in_guest for gpu in self.states.values())
        self._links = Links(linked, has_switches, self.is_in_guest)
        self.links: Counts | None = self._links.up if self.states or not self.has_gpus else None

        is_counted = facts["gpu.pci"].state is not SectionState.UNKNOWN
        self._kinds = {c.get("address", "?"): c.get("device", "")[:LONGEST_NAME] for c in cards}
        self._on_pci = self._kinds if is_counted and MORE not in facts.unread("gpu.pci") else None
        self.virtual: Collection[str] = {
            card.get("address", "?") for card in facts.instances("gpu.pci") if card not in cards
        }
        self.well_because = (
            "NVML sees every GPU that is on PCI and not passed through, and no check fails"
        )
        if elsewhere := bound_elsewhere(facts):
            self.well_because += f"; {elsewhere}"

    def present(self, was_on_pci: bool) -> Mapping[str, str] | None:
        """PCI is asked first, since MIG, vfio and a driver's upgrade change nothing there."""
        if self._on_pci is None or self._on_pci:
            return self._on_pci
        # Some hosts show no GPU on PCI, so an empty list waits for a probe that is under way.
        if was_on_pci and not self._is_first_probe:
            return {}
        return None if self.unreadable or self._lost else dict.fromkeys(self.answering, "")

    def identities(self, facts: Facts) -> Mapping[str, Device]:
        return {
            name: Device(
                gpu.get("uuid", "")[:LONGEST_NAME],
                gpu.get("serial", "")[:LONGEST_NAME],
                self._kinds.get(name, ""),
                self._vbioses[gpu.get("index")],
                gpu.get("index", "")[:LONGEST_NAME],
            )
            for gpu in facts.instances("gpu.identity")
            if (name := self._names.get(gpu.get("index")))
        }

    def faults(self, baseline: Baseline, boot: Boot, worked: Collection[str]) -> Iterable[Finding]:
        had, working = baseline.of(NVIDIA), {self._kinds.get(name) for name in self.answering}
        for lost in self._lost:
            device = lost.fault.device
            if device in self.driverless and lost.fault.wait is not Wait.NONE:
                has_worked = device in worked or bool(had.get(device))
                yield from without_driver(
                    lost, baseline, has_worked, self._kinds[device] in working
                )
            elif device in had:
                yield lost.changed(wait=Wait.NONE)
            else:
                # A virtual function looks like a new card until its link to the real one is there.
                yield lost
        yield from self._state_faults
        for gpu, found in (*self._links.faults(baseline), *self._fabric_faults):
            yield self._allowing_for_training(found, gpu, boot)

    def _allowing_for_training(self, found: Finding, gpu: GpuState, boot: Boot) -> Finding:
        # The time since a start needs no record, so links that train then cost no write. An agent
        # that sends no boot id does not say why they train.
        if gpu.is_starting or (gpu.is_training and not boot.id):
            return found._replace(weight=Weight.HINT)
        if gpu.is_training:
            return Finding(found.changed(wait=Wait.TRAINING).fault, Weight.TRAINING)
        # A card that has no driver takes the far ends of its links down with it.
        if self.driverless and found.fault.wait is Wait.POLL:
            return found.changed(wait=Wait.CONFIRM)
        return found

    def without_finding(self, fault: Fault) -> Signal:
        if self.unreadable:
            return Signal.UNREADABLE
        if fault.check == "gpu-lost":
            # A lost GPU may have gone by its index, for lack of an address.
            is_back = fault.device in self.answering or not (":" in fault.device or self._lost)
            return Signal.CLEAN if is_back else Signal.OUT_OF_VIEW
        if not self._are_states_read:
            return Signal.UNREADABLE
        if (gpu := self.states.get(fault.device)) is None:
            return Signal.OUT_OF_VIEW
        if self._has_answered(gpu, fault):
            return Signal.CLEAN
        if self._do_calls_fail or (fault.check == "fabric" and self._is_fabric_unread):
            return Signal.UNREADABLE
        return Signal.OUT_OF_VIEW if self._is_hidden(gpu, fault) else Signal.CLEAN

    def _has_answered(self, gpu: GpuState, fault: Fault) -> bool:
        match fault.check:
            case "recovery-action":
                return gpu.recovery_action is not None
            case "nvlink-down":
                return gpu.device in self._links.up
            case "fabric":
                return gpu.fabric is not None and gpu.fabric.state == "completed"
            case check:
                return check in gpu.flags

    def _is_hidden(self, gpu: GpuState, fault: Fault) -> bool:
        """Otherwise the question is not supported, which is never a fault."""
        match fault.check:
            case "nvlink-down":
                return gpu.nvlinks is not None
            case "fabric":
                return is_joining(gpu) and fault.subject != "joining"
            case check:
                # NVML may give no remapped rows under MIG, and a reset does not mend these.
                return gpu.has_mig and check in ("remap-failure", "remap-limit")

    def works(self, device: str) -> Signal:
        if device in self.answering:
            return Signal.CLEAN
        if self.is_driver_unloaded:
            return Signal.NO_DRIVER
        # A card that has no driver may have been declined, which `gpu-lost` decides.
        if device in self._elsewhere or device in self.driverless:
            return Signal.OUT_OF_VIEW
        if self.unreadable and self.unreadable.outage in (Outage.AWAITED, Outage.TURNED_OFF):
            return Signal.UNREADABLE
        return Signal.PRESENT

    def answer(self, device: str) -> Answer:
        # No later probe can say more of a recording, so what its log says stands.
        gpu = self.states.get(device)
        if self._is_recording and (gpu is None or gpu.recovery_action is None):
            return Answer.UNSUPPORTED
        if self.is_driver_unloaded:
            return Answer.UNLOADED
        if self.unreadable and self.unreadable.outage is Outage.FAILED:
            return Answer.FAILS
        if gpu is None:
            return Answer.AWAITED if self._is_first_probe else Answer.NOT_ASKED
        if gpu.recovery_action is None:
            return Answer.FAILS if self._do_calls_fail else Answer.UNSUPPORTED
        return Answer.RESET if asks_for_reset(gpu.recovery_action) else Answer.NO_RESET


def _unreadable(nvml: Section, is_paused: bool, is_needed: bool) -> Unreadable | None:
    if nvml.code is Code.TURNED_OFF:
        return Unreadable(Outage.TURNED_OFF, nvml.reason)
    if nvml.code is Code.NOT_RECORDED:
        return Unreadable(Outage.NOT_RECORDED, "the output of `nvidia-smi -q` is not recorded")
    if is_paused:
        return _PAUSED
    if nvml.pending:
        return Unreadable(Outage.AWAITED, nvml.reason)
    if nvml.state is SectionState.UNKNOWN and nvml.code is not Code.NO_DEVICES:
        return Unreadable(Outage.FAILED, nvml.reason)
    if nvml.state is SectionState.ABSENT and is_needed:
        return Unreadable(Outage.FAILED, "NVML was not asked")
    return None


def lost_gpus(facts: Facts) -> Iterator[Finding]:
    """Finds those on PCI, or in NVML's count, that NVML cannot reach. NVML must have answered."""
    # NVML counts only the cards that have its driver, so those come first.
    cards = sorted(filter(is_for_nvml, physical_gpus(facts)), key=lambda gpu: not gpu.get("driver"))
    expected = [gpu.get("address", "?") for gpu in cards]
    seen, lost = facts.instances("gpu.device"), facts.instances("gpu.lost")
    known = {gpu.get("pci_address") for gpu in seen}
    # NVML gives no address for a lost GPU, but it counts them in the order of their addresses.
    unseen = [address for address in expected if address not in known]
    if not known <= set(expected):
        unseen = []
    # A recording does name it.
    named = [gpu["pci_address"] for gpu in lost if "pci_address" in gpu]
    unseen = [*named, *(address for address in unseen if address not in named)]
    # A recording may hold only some of the GPUs that NVML has listed.
    is_partial = facts["gpu.device"].state is SectionState.OK and MORE in facts.unread("gpu.device")
    unlisted_gpus = 0 if is_partial else len(expected) - len(seen)
    for number in range(max(len(lost), unlisted_gpus)):
        address = unseen[number] if number < len(unseen) else ""
        if number < len(lost):
            yield _lost(lost[number], address)
        else:
            detail = f"NVML sees {len(seen)} of the {len(expected)} GPUs on PCI"
            unlisted = finding(
                NVIDIA, "gpu-lost", address or "?", f"{detail}, and not {address or 'all'}"
            )
            yield unlisted.changed(wait=Wait.CONFIRM)


def _lost(gpu: Instance, address: str) -> Finding:
    detail = f"GPU {gpu.get('index')} is lost ({gpu.get('call')} answered {gpu.get('error')})"
    if "call" not in gpu:
        detail = f"the GPU at {address} is lost (nvidia-smi answered {gpu.get('error')})"
    found = finding(NVIDIA, "gpu-lost", address or gpu_name(gpu), detail)
    return found.changed(remedy=Remedy.RESET) if gpu.get("error") == "RESET_REQUIRED" else found


def _state_faults(gpu: GpuState) -> Iterator[Finding]:
    if gpu.recovery_action:
        (level, remedy), words = recovery_action(gpu.recovery_action)
        found = finding(NVIDIA, "recovery-action", gpu.device, f"the driver asks for {words}")
        yield found.changed(level=level, remedy=remedy)
    for check, is_raised in gpu.flags.items():
        if is_raised:
            yield finding(NVIDIA, check, gpu.device, CHECKS[check].words)
    cause = _SLOWDOWNS.get(gpu.slowdown or gpu.slowing, "its hardware")
    if gpu.slowdown:
        yield finding(NVIDIA, "slowdown", gpu.device, f"its clocks keep being slowed by {cause}")
    elif gpu.slowing:
        detail = f"its clocks are slowed by {cause}"
        yield finding(NVIDIA, "slowdown", gpu.device, detail).changed(wait=Wait.SLOWDOWN)
