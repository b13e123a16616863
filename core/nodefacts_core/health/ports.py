"""Faults of RDMA ports. Only a port that has been up can be down: others may have no cable."""

from collections.abc import Iterator, Mapping

from nodefacts_core.base.text import integer
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import MORE, Facts, Instance, SectionState
from nodefacts_core.health.checks import Component, Fault, fault

_FLAGS = {
    "flapping": ("port-flapping", "has gone down three times in a day"),
    "symbol_errors": ("port-symbol-errors", "has had over 120 symbol errors in an hour"),
}


def listed_ports(facts: Facts) -> dict[str, Instance]:
    """By the PCI address where there is one, since udev and drivers rename adapters."""
    return {f"{_device(port)}/{port.get('port')}": port for port in facts.instances("health.port")}


def remembered_ports(before: Mapping[str, int], listed: Mapping[str, Instance]) -> dict[str, int]:
    after = dict(before)
    for key, port in listed.items():
        if port.get("link") != "up":
            continue
        # It takes the place of one as fast that is gone or down, since a reboot may renumber
        # adapters and a cable may be moved.
        away = [old for old in after if _is_away(listed.get(old)) and after[old] <= _rate(port)]
        if key not in after and away:
            after[key] = after.pop(max(away, key=after.__getitem__))
        # Just after a boot, two ports may be about to become one bond.
        if port.get("settling") != "true":
            after[key] = max(after.get(key, 0), _rate(port))
    return after


def _is_away(port: Instance | None) -> bool:
    return port is None or port.get("link") in ("down", "dropped")


def port_faults(
    facts: Facts, remembered: Mapping[str, int], listed: Mapping[str, Instance]
) -> Iterator[Fault]:
    for key, rate in remembered.items():
        if key in listed:
            yield from _against_the_past(listed[key], rate)
        else:
            yield from _unlisted(facts, key, listed)
    for port in listed.values():
        for element, (check, words) in _FLAGS.items():
            if port.get(element) == "true":
                yield fault(check, _device(port), f"{_title(port)} {words}", Component.NIC)


def _against_the_past(port: Instance, rate: int) -> Iterator[Fault]:
    link, check = port.get("link"), "port-down"
    if link in ("down", "dropped"):
        state = ", ".join(port[name] for name in ("state", "phys_state") if name in port)
        detail = f"was active, and is now {state or 'in no known state'}"
    elif link == "recovering":
        detail = "was down, and has been up for less than 10 minutes"
    elif 0 < _rate(port) < rate:
        check, detail = "port-rate", f"runs at {port.get('rate')} Gb/s, and once ran at {rate}"
    else:
        return
    is_confirmed = link != "dropped" and port.get("settling") != "true"
    detail = f"{_title(port)} {detail}"
    yield fault(check, _device(port), detail, Component.NIC, is_confirmed=is_confirmed)


def _unlisted(facts: Facts, key: str, listed: Mapping[str, Instance]) -> Iterator[Fault]:
    device, _, number = key.rpartition("/")
    cards = {card.get("device"): card for card in facts.instances("health.pci")}
    is_booting = any(port.get("settling") == "true" for port in listed.values())
    if device not in cards:
        # Only PCI can show that a card has gone. With no adapter at all, the driver may have.
        if ":" in device:
            is_certain = facts["health.pci"].state is SectionState.OK and not is_booting
            is_certain = is_certain and MORE not in facts.unread("health.pci")
        else:
            is_certain = bool(listed) and not is_booting
        detail = f"port {number} was active, and its adapter is gone"
        yield fault("port-missing", device, detail, Component.NIC, is_confirmed=is_certain)
    elif listed and not cards[device].get("driver"):
        # Other adapters work, so their driver is loaded, and has given this card up.
        detail = f"port {number} was active, and its card now has no driver"
        yield fault("port-missing", device, detail, Component.NIC, is_confirmed=not is_booting)
    elif not is_vfio_driver(cards[device].get("driver", "")):
        detail = f"port {number} was active, and its card is on PCI but has no RDMA device"
        yield fault("port-hidden", device, detail, Component.NIC, is_confirmed=not is_booting)


def _device(port: Instance) -> str:
    return port.get("device") or port.get("name", "?")


def _title(port: Instance) -> str:
    return f"{port.get('name')} port {port.get('port')}"


def _rate(port: Instance) -> int:
    whole, _, _ = port.get("rate", "").partition(".")
    return integer(whole) or 0
