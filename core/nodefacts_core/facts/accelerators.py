"""A node's GPUs, whoever made them. Every command takes them from this one list."""

from collections.abc import Iterator
from dataclasses import dataclass

from nodefacts_core.facts.devices import physical_gpus
from nodefacts_core.facts.model import Facts, Instance


@dataclass(frozen=True, slots=True)
class Gpu:
    """One physical card. Neither MIG, nor partitions, nor sharing makes it several."""

    vendor: str
    address: str
    model: str
    driver: str
    # The card as PCI shows it, and as its driver does. Either may be empty.
    on_pci: Instance
    in_driver: Instance


def gpus_of(facts: Facts) -> list[Gpu]:
    """Every card on PCI, whether or not its driver answers, and then any that only that knows."""
    cards = list(_cards(facts))
    # A card that its driver has lost is named like its twins.
    names = {_kind(card): _name(seen) for _, card, seen in cards if _name(seen)}
    return [
        Gpu(
            vendor=card.get("vendor", ""),
            address=address,
            model=_name(seen) or names.get(_kind(card)) or card.get("model", ""),
            driver=driver_version(facts, card.get("vendor", "")),
            on_pci=card,
            in_driver=seen,
        )
        for address, card, seen in cards
    ]


def cards_on_pci(facts: Facts) -> list[Instance]:
    """Without the source `accelerator`, only NVIDIA's are listed."""
    if listed := facts.instances("accelerator.device"):
        return list(listed)
    return [
        {**card, "vendor": "nvidia", "model": card.get("device", "")}
        for card in physical_gpus(facts)
    ]


def driver_version(facts: Facts, vendor: str) -> str:
    if vendor == "amd":
        return facts.attributes("amd.driver").get("version", "")
    if vendor == "habana":
        return facts.attributes("gaudi.host").get("driver_version", "")
    return facts.attributes("gpu.driver").get("version", "") if vendor == "nvidia" else ""


def _cards(facts: Facts) -> Iterator[tuple[str, Instance, Instance]]:
    """Each card's address, what PCI shows of it, and what its driver does."""
    in_drivers = [("amd", one.get("address", ""), one) for one in facts.instances("amd.card")]
    in_drivers += [("nvidia", g.get("pci_address", ""), g) for g in facts.instances("gpu.device")]
    by_address = {address: seen for _, address, seen in in_drivers}
    on_pci = {card.get("address", ""): card for card in cards_on_pci(facts)}
    for address, card in on_pci.items():
        yield address, card, by_address.get(address, {})
    for vendor, address, seen in in_drivers:
        if address not in on_pci:
            yield address, {"vendor": vendor}, seen


def _kind(card: Instance) -> tuple[str | None, str | None]:
    return card.get("vendor"), card.get("model")


def _name(in_driver: Instance) -> str:
    return in_driver.get("name") or in_driver.get("product_name", "")
