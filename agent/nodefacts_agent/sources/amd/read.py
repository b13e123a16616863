"""The features `amd.*`."""

import re
from collections.abc import Iterable, Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.amd.kfd import read_partitions
from nodefacts_agent.sources.base import Absent, Reader, text
from nodefacts_core.facts.model import MORE, Feature
from nodefacts_core.facts.settings import Settings

_MODULE = "sys/module/amdgpu"
_BOUND = f"{_MODULE}/drivers/pci:amdgpu"
# A card's files, and the elements that they become.
_CARD = {
    "device": "device_id",
    "product_name": "product_name",
    "vbios_version": "vbios",
    "current_compute_partition": "compute_partition",
    "current_memory_partition": "memory_partition",
}
_IDENTITY = {"unique_id": "unique_id", "serial_number": "serial"}
_DRIVER = {"version": "version", "srcversion": "src_version"}
# A driver that takes its counts from the Accelerator Check Architecture has the second name.
_RAS_FILE = re.compile(r"\w+_err_count|aca_\w+")
_DENIED = (
    "the kernel shows KFD's topology only to a container that may open the GPUs, so the labels "
    "of compute units, the gfx target, hives and partitions are missing; see docs/vendors.md"
)


def read_amd(host: Host, _: Settings) -> dict[str, Feature]:
    bound = [name for name in host.names_if_any(_BOUND) if re.fullmatch(pci.ADDRESS, name)]
    try:
        partitions = read_partitions(host)
    except PermissionError:
        partitions = None
    if not bound and not partitions:
        raise Absent
    addresses = bound or sorted({one["address"] for one in partitions or ()})
    unread: set[str] = set()
    folders = {address: _folder(address, bound) for address in addresses}
    cards = [
        {"address": address, **_card(host, folder, unread)} for address, folder in folders.items()
    ]
    identities = [
        {"address": address, **_renamed(host, folder, _IDENTITY, set())}
        for address, folder in folders.items()
    ]
    return {
        "amd.card": Feature(instances=cards, unread=frozenset(unread)),
        "amd.gpu": _from_cards(cards) if partitions is None else Feature(instances=partitions),
        "amd.driver": Feature(attributes=_renamed(host, _MODULE, _DRIVER, set())),
        "amd.identity": Feature(instances=identities),
    }


def _folder(address: str, bound: Iterable[str]) -> str:
    return f"{_BOUND if address in bound else pci.DEVICES}/{address}"


def _renamed(host: Host, folder: str, files: dict[str, str], unread: set[str]) -> dict[str, str]:
    values = host.values(folder, files, unread)
    return {files[name]: value for name, value in values.items() if value}


def _card(host: Host, folder: str, unread: set[str]) -> dict[str, str]:
    card = _renamed(host, folder, _CARD, unread)
    if "device_id" not in card:
        return card
    card["device_id"] = card["device_id"].removeprefix("0x")
    for kind in ("compute", "memory"):
        card[f"{kind}_partitioning"] = text(host.exists(f"{folder}/available_{kind}_partition"))
    for size in host.values(folder, ("mem_info_vram_total",), unread).values():
        card |= {"memory_mib": str(int(size) >> 20)} if size.isdecimal() else {}
    return card | _ras(host, f"{folder}/ras")


def _ras(host: Host, folder: str) -> dict[str, str]:
    """Each block of the GPU has a file with the lines `ue: N` and `ce: N`."""
    names = [name for name in host.names_if_any(folder) if _RAS_FILE.fullmatch(name)]
    # The driver refuses the file of a block that counts nothing, and all of them during a reset.
    files = {
        name: text for name, text in host.values(folder, names, set()).items() if "ue:" in text
    }
    if not files:
        return {"ras_unread": "true"} if names else {}
    blocks = [
        name.removesuffix("_err_count").removeprefix("aca_")
        for name, counts in files.items()
        if re.search(r"^ue: 0*[1-9]", counts, re.MULTILINE)
    ]
    return {"ras_uncorrectable": ",".join(blocks)} if blocks else {}


def _from_cards(cards: list[dict[str, str]]) -> Feature:
    """Without KFD, a card that is not partitioned stands for its one GPU."""
    is_whole = all(card.get("compute_partition", "SPX") == "SPX" for card in cards)
    known = ("address", "device_id", "memory_mib")
    gpus = [{name: card[name] for name in known if name in card} for card in cards if is_whole]
    return Feature(instances=gpus, unread=frozenset({MORE}), notes=(_DENIED,))


def readers() -> Iterator[Reader]:
    yield Reader(
        ("amd.card", "amd.gpu", "amd.driver", "amd.identity"),
        read_amd,
        mount="sys",
        subsystems=("drm",),
    )
