"""The state on PCI of GPUs, NVSwitches and network cards."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from nodefacts_agent.host.reader import Host
from nodefacts_agent.signals.links import WIDTHS, Link, own_link, uplinks, value_of
from nodefacts_agent.signals.trends import Trend
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.accelerators.models import VENDORS
from nodefacts_agent.sources.adapters import Adapters, Role
from nodefacts_agent.sources.base import Absent, Unreadable
from nodefacts_core.facts.model import MORE, Feature
from nodefacts_core.health.sections import RdmaFunction

_AER_FILES = {"fatal": "aer_dev_fatal", "nonfatal": "aer_dev_nonfatal"}
# Such an error may never come again, so it is reported for longer than a failover takes.
_AER_HOLD = 300.0
# A card that has dropped off the bus reads as all ones, and the field has six bits.
_STATE_OF_WIDTH = {"63": "unreachable", "0": "down"}
# On-board network controllers, which are slower than this, may lower their speed to save power.
_STEADY_FROM_GTS = 8
_MLX5 = "mlx5_core"


class _Card(NamedTuple):
    """What stays the same for as long as a device is there."""

    elements: dict[str, str]
    link: Link
    uplinks: list[Link]


class CardHistory:
    def __init__(self, adapters: Adapters) -> None:
        self._adapters = adapters
        self._errors: defaultdict[tuple[str, str], Trend] = defaultdict(
            lambda: Trend(math.inf, _AER_HOLD)
        )
        self._cards: dict[str, _Card | None] = {}

    def forget_devices(self) -> None:
        self._cards = {}

    def read(self, host: Host, now: float) -> Feature:
        """Read the feature `health.pci`."""
        cards = []
        unread: set[str] = set()
        known, self._cards = self._cards, {}
        for address in pci.addresses(host):
            try:
                found = known[address] if address in known else _card(host, address)
                links = _links(host, found) if found else {}
                # No alarm rests on what was read in an earlier round.
                if address in known and _is_reduced(links):
                    found = _card(host, address)
                    links = _links(host, found) if found else {}
            except Unreadable:
                unread.add(MORE)  # pci.device has the note.
                continue
            # A card that does not answer gives nonsense for what its link can do.
            if found is None or "link" not in links:
                self._cards[address] = found
            if found is None:
                continue
            folder = f"{pci.DEVICES}/{address}"
            card = {**found.elements, "driver": host.link_name(f"{folder}/driver") or "", **links}
            if errors := self._new_errors(host, folder, now):
                card["aer"] = errors
            cards.append(card)
        if not cards and not unread:
            raise Absent
        self._add_rdma(host, cards)
        return Feature(instances=cards, unread=frozenset(unread))

    def _new_errors(self, host: Host, folder: str, now: float) -> str:
        files = host.values(folder, _AER_FILES.values(), set())
        risen = []
        for severity, name in _AER_FILES.items():
            if name in files:
                total = sum(map(int, re.findall(r" ([0-9]{1,20})$", files[name], re.MULTILINE)))
                if self._errors[folder, name].is_alarming(total, 0, now):
                    risen.append(severity)
        return next(iter(risen), "")

    def _add_rdma(self, host: Host, cards: list[dict[str, str]]) -> None:
        roles = {adapter.address: adapter.role for adapter in self._adapters.read(host)}
        for card in cards:
            if (role := roles.get(card["device"], Role.JOBS)) is not Role.JOBS:
                card["role"] = role.value
        driven = [card for card in cards if card["driver"] == _MLX5]
        if not (bare := [card for card in driven if card["device"] not in roles]):
            return
        functions = {card["device"]: _rdma_function(host, card["device"]) for card in driven}
        # Kernels before 5.11 have no auxiliary devices, so there the lack of one shows nothing.
        has_any = any(function is not RdmaFunction.UNLOADED for function in functions.values())
        if has_any or host.exists(f"sys/bus/auxiliary/drivers/{_MLX5}.eth"):
            for card in bare:
                card["rdma_function"] = functions[card["device"]].value


def _rdma_function(host: Host, address: str) -> RdmaFunction:
    """mlx5 adds a child for each thing that it runs, and deletes all of them on a fatal error."""
    listed = host.names_if_any(f"{pci.DEVICES}/{address}")
    names = [name for name in listed if name.startswith(f"{_MLX5}.")]
    if any(name.startswith((f"{_MLX5}.rdma", f"{_MLX5}.multiport")) for name in names):
        return RdmaFunction.PRESENT
    return RdmaFunction.DISABLED if names else RdmaFunction.UNLOADED


def _card(host: Host, address: str) -> _Card | None:
    folder = f"{pci.DEVICES}/{address}"
    ids = pci.identifiers(host, address, ("class", "vendor"))
    component = _component(ids["class"], ids["vendor"]) if ids else ""
    if not (ids and component) or host.link_name(f"{folder}/physfn") is not None:
        return None
    device = host.values(folder, ("device",), set()).get("device", "").removeprefix("0x")
    model = f"{ids['class'][:4]}:{ids['vendor']}:{device}"
    elements = {"component": component, "device": address, "model": model}
    if path := pci.path_to(host, address).get("pci_path"):
        elements["pci_path"] = path
    link = own_link(host, folder, ("width", "speed") if component == "nic" else ("width",))
    if float(link.most.get("speed", 0)) < _STEADY_FROM_GTS:
        link.most.pop("speed", None)
    # No job's data crosses the link of an NVSwitch.
    if component == "nvswitch":
        return _Card(elements, link, [])
    is_instinct = ids["vendor"] == "1002" and device in VENDORS["1002"].models
    return _Card(elements, link, list(uplinks(host, host.place(folder), is_instinct)))


def _component(pci_class: str, vendor: str) -> str:
    # Older InfiniBand adapters have the class of a serial bus.
    if pci_class.startswith(("02", "0c06")):
        return "nic"
    if vendor == "10de" and pci_class.startswith("03"):
        return "gpu"
    # Other vendors' accelerators.
    if pci_class.startswith(("0380", "12")):
        return "gpu"
    if vendor == "10de" and pci_class.startswith("0680"):
        return "nvswitch"
    return ""


def _links(host: Host, card: _Card) -> dict[str, str]:
    """Return the elements of the card's own link, and of the first reduced one above it."""
    folder = card.link.lower
    width = host.values(folder, ("current_link_width",), set()).get("current_link_width", "")
    if width in _STATE_OF_WIDTH and not _is_asleep(host, folder):
        return {"link": _STATE_OF_WIDTH[width]}
    found = _measured(host, card.link, "link") if width in WIDTHS else {}
    for uplink in card.uplinks:
        if _is_reduced(above := _measured(host, uplink, "uplink")):
            return found | above | {"uplink": uplink.ends}
    return found


def _measured(host: Host, link: Link, prefix: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for measure, most in link.most.items():
        if now := value_of(host, link.lower, f"current_link_{measure}"):
            found |= {f"{prefix}_{measure}": now, f"max_{prefix}_{measure}": most}
    return found


def _is_reduced(elements: dict[str, str]) -> bool:
    pairs = ((now, elements.get(f"max_{name}")) for name, now in elements.items())
    return any(most and float(now) < float(most) for now, most in pairs)


def _is_asleep(host: Host, folder: str) -> bool:
    """On older kernels a card that is powered down reads like one that is gone."""
    status = host.values(f"{folder}/power", ("runtime_status",), set())
    return status.get("runtime_status") in ("suspended", "suspending", "resuming")
