"""The facts of a recording. Nothing in them comes from the machine that reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodefacts_agent.nvml.features import features_of
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.recordings.bug_reports import PciCard
from nodefacts_agent.recordings.gpus import nvml_features
from nodefacts_agent.recordings.logs import Log
from nodefacts_agent.recordings.recording import Recording
from nodefacts_agent.recordings.smi import RecordedGpu
from nodefacts_agent.signals.messages import DRIVER_LOADED, Message
from nodefacts_agent.signals.xids import Stamp, Xids
from nodefacts_agent.sources.base import text
from nodefacts_core.base.text import count, some
from nodefacts_core.facts.catalog import FEATURES, NVML_FEATURES
from nodefacts_core.facts.model import (
    MORE,
    NOT_RECORDED,
    Code,
    Facts,
    Feature,
    Section,
    ok,
    unknown,
)
from nodefacts_core.health.lines import LINES
from nodefacts_core.health.xids import HARMLESS_XIDS

_NVSWITCH = "0680"


def facts_of(recording: Recording) -> Facts:
    facts, gpus = Facts(dict.fromkeys(FEATURES, NOT_RECORDED)), recording.smi.gpus()
    if recording.product:
        facts["gpu.machine"] = ok(Feature(attributes={"product_name": recording.product}))
    for name, section in _pci_sections(recording.cards, gpus).items():
        facts[name] = replace(section, code=Code.RECORDED)
    facts |= _nvml_sections(recording, gpus)
    if recording.log:
        actions = {
            state["pci_address"]: int(state["recovery_action"])
            for state in facts.instances("gpu.state")
            if {"pci_address", "recovery_action"} <= state.keys()
        }
        facts |= _log_sections(recording.log, actions)
    return facts


def _nvml_sections(recording: Recording, gpus: Sequence[RecordedGpu]) -> dict[str, Section]:
    failure = recording.smi.failure
    if gpus:
        features = nvml_features(recording.smi.driver, gpus)
    elif failure.startswith("No devices") and recording.cards:
        features = features_of(Reading(), ())
    elif failure:
        return dict.fromkeys(NVML_FEATURES, unknown(f'nvidia-smi said "{failure.strip()}"'))
    else:
        return {}
    return {name: ok(feature) for name, feature in features.items()}


def _pci_sections(cards: list[PciCard] | None, gpus: Sequence[RecordedGpu]) -> dict[str, Section]:
    """Without lspci, only the cards that the driver has are known."""
    in_driver = {gpu.values["pci_bus_id"]: gpu for gpu in gpus if gpu.values.get("pci_bus_id")}
    if cards is None:
        listed = [_from_smi(address, gpu) for address, gpu in in_driver.items()]
        unread = frozenset({MORE, "vgpu"})
        return {"gpu.pci": ok(Feature(instances=listed, unread=unread))} if listed else {}
    cards = [c._replace(driver="nvidia") if c.address in in_driver else c for c in cards]
    displays = [card for card in cards if card.pci_class.startswith("03")]
    # A card whose driver is not recorded may be passed through, so it is not missed.
    known = [card for card in displays if card.driver is not None]
    on_pci = [_from_lspci(card, displays) for card in known]
    unread = frozenset({"vgpu", MORE} if len(known) < len(displays) else {"vgpu"})
    watched = [_link(card) for card in cards if card in displays or card.pci_class == _NVSWITCH]
    return {
        "gpu.pci": ok(Feature(instances=on_pci, unread=unread)),
        "health.pci": ok(Feature(instances=watched, unread=frozenset({MORE}))),
    }


def _from_smi(address: str, gpu: RecordedGpu) -> dict[str, str]:
    card = {"address": address, "driver": "nvidia", "virtual_function": "false"}
    if device := gpu.values.get("pci_device"):
        card["device"] = device
    if gpu.values.get("pci_class") and gpu.values.get("pci_subclass"):
        card["class"] = f"{gpu.values['pci_class']}{gpu.values['pci_subclass']}00"
    return card


def _from_lspci(card: PciCard, displays: Sequence[PciCard]) -> dict[str, str]:
    # The virtual functions of a card follow it on its own bus.
    first_on_bus = f"{card.address.rpartition(':')[0]}:00.0"
    is_virtual = card.address != first_on_bus and any(c.address == first_on_bus for c in displays)
    return {
        "address": card.address,
        "class": f"{card.pci_class}00",
        "device": card.device,
        "driver": card.driver or "",
        "virtual_function": text(is_virtual),
    }


def _link(card: PciCard) -> dict[str, str]:
    component = "nvswitch" if card.pci_class == _NVSWITCH else "gpu"
    found = {"component": component, "device": card.address, "driver": card.driver or ""}
    return found | ({"link": "unreachable"} if card.is_unreachable else {})


def _log_sections(log: Log, actions: dict[str, int]) -> dict[str, Section]:
    xids = Xids()
    # Only the last of a run of like lines has an age that counts, and working one out is slow.
    last_of = {line.message.key: number for number, line in enumerate(log.lines)}
    for number, line in enumerate(log.lines):
        age = log.age_of(line) if last_of[line.message.key] == number else 0
        xids.add(line.message, Stamp("", number, age), 0)
    xids.probed(actions, 0)
    boot = {"driver_line": str(xids.driver_line.sequence)} if xids.driver_line else {}
    feature = replace(
        xids.feature() or Feature(instances=[]), notes=(*_earlier_boots(log), *_doubts(log))
    )
    return {"health.log": ok(feature), "health.boot": ok(Feature(attributes=boot))}


def _earlier_boots(log: Log) -> Iterator[str]:
    """A reboot ends a fault, but people often make their report only after one."""
    present = {_title(message) for message in {line.message for line in log.lines}}
    messages = dict.fromkeys(line.message for line in log.earlier)
    titles = [title for title in dict.fromkeys(map(_title, messages)) if title not in present]
    if titles := [title for title in titles if title]:
        yield f"only the last boot is judged, and earlier ones logged {some(titles, 6)}"


def _doubts(log: Log) -> Iterator[str]:
    if log.doubted:
        yield (
            f"an Xid is quoted in {count(log.doubted, 'line')} that the kernel does not seem to "
            "have written, so they are not judged; give the log as dmesg or journalctl prints it"
        )
    kinds = [line.message.kind for line in log.lines if line.message.code not in HARMLESS_XIDS]
    if "xid" in kinds and DRIVER_LOADED in kinds[kinds.index("xid") :]:
        yield (
            "the driver was loaded again after an Xid; if that was a reboot whose start is cut out "
            "of this log, that Xid is over"
        )


def _title(message: Message) -> str:
    """Name an error in a few words. It is empty for a line that is no fault."""
    if message.kind in LINES:
        return f"{LINES[message.kind].check} on {message.device}"
    if message.kind == "sxid" and message.severity == "fatal":
        return f"SXid {message.code} on {message.device}"
    is_fault = message.kind == "xid" and message.code not in HARMLESS_XIDS
    return f"Xid {message.code} on {message.device}" if is_fault else ""
