"""The health of AMD's GPUs, from what amdgpu shows in sysfs."""

from collections.abc import Collection, Iterable, Mapping

from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import MORE, Facts, Section, SectionState
from nodefacts_core.health.baseline import AMD, Baseline, Counts
from nodefacts_core.health.faults import LONGEST_NAME, Fault, Finding, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot
from nodefacts_core.health.vendor import Outage, Unreadable, outage_of, without_driver


class AmdHealth:
    name = AMD
    model = ""
    virtual: Collection[str] = ()
    well_because = "no GPU is missing, and no check fails"

    def __init__(self, facts: Facts) -> None:
        on_pci = [one for one in facts.instances("accelerator.device") if one.get("vendor") == AMD]
        drivers = [card.get("driver", "") for card in on_pci]
        is_needed = not all(map(is_vfio_driver, drivers))
        section = facts["amd.card"]
        cards = facts.instances("amd.card") if section.state is SectionState.OK else ()

        self.has_gpus = bool(on_pci or facts.instances("amd.card"))
        self.unreadable = _unreadable(section, is_needed)
        self.is_read_whole = self.unreadable is None
        self.is_driver_unloaded = bool(drivers) and not any(drivers) and not cards
        self.answering: Collection[str] = {card.get("address", "?") for card in cards}
        self._vbioses = {c.get("address", "?"): c.get("vbios", "")[:LONGEST_NAME] for c in cards}
        self.driverless: Collection[str] = {
            card.get("address", "?") for card in on_pci if not card.get("driver")
        }
        self.links: Counts | None = {}
        is_counted = facts["accelerator.device"].state is not SectionState.UNKNOWN
        is_counted = is_counted and MORE not in facts.unread("accelerator.device")
        self._kinds = {c.get("address", "?"): c.get("device_id", "")[:LONGEST_NAME] for c in on_pci}
        self._present = self._kinds if is_counted else None
        # The driver refuses to give the counts while it resets a GPU.
        self._uncounted = {card.get("address", "?") for card in cards if "ras_unread" in card}
        self._findings = [
            finding(AMD, "ras-uncorrected", card.get("address", "?"), _ras_detail(blocks))
            for card in cards
            if (blocks := card.get("ras_uncorrectable"))
        ]

    def present(self, was_on_pci: bool) -> Mapping[str, str] | None:
        return self._present

    def identities(self, facts: Facts) -> Mapping[str, Device]:
        return {
            address: Device(
                card.get("unique_id", "")[:LONGEST_NAME],
                card.get("serial", "")[:LONGEST_NAME],
                self._kinds.get(address, ""),
                self._vbioses[address],
            )
            for card in facts.instances("amd.identity")
            if (address := card.get("address", "")) in self.answering
        }

    def faults(self, baseline: Baseline, boot: Boot, worked: Collection[str]) -> Iterable[Finding]:
        yield from self._findings
        working = {self._kinds.get(address) for address in self.answering}
        # With no card that works, the driver itself is away.
        for address in sorted(self.driverless) if self.answering else ():
            detail = f"amdgpu has {len(self.answering)} of the GPUs on PCI, and not {address}"
            lost = finding(AMD, "gpu-lost", address, detail)
            has_twin = self._kinds[address] in working
            yield from without_driver(lost, baseline, address in worked, has_twin)

    def works(self, device: str) -> Signal:
        if device in self.answering:
            return Signal.CLEAN
        if self.unreadable and self.unreadable.outage in (Outage.AWAITED, Outage.TURNED_OFF):
            return Signal.UNREADABLE
        is_ours = self._present is None or device in self.driverless
        return Signal.PRESENT if is_ours else Signal.OUT_OF_VIEW

    def without_finding(self, fault: Fault) -> Signal:
        is_uncounted = fault.check == "ras-uncorrected" and fault.device in self._uncounted
        if self.unreadable or is_uncounted:
            return Signal.UNREADABLE
        return Signal.CLEAN if fault.device in self.answering else Signal.OUT_OF_VIEW


def _ras_detail(blocks: str) -> str:
    return f"RAS has counted an uncorrectable error in {blocks[:100]}"


def _unreadable(cards: Section, is_needed: bool) -> Unreadable | None:
    if cards.state is SectionState.UNKNOWN:
        return Unreadable(outage_of(cards), cards.reason)
    if cards.state is SectionState.ABSENT and is_needed:
        why = "the amdgpu driver has none of the AMD GPUs that are on PCI"
        return Unreadable(Outage.FAILED, why)
    return None
