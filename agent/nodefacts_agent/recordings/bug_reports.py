"""The parts of nvidia-bug-report.log, other than nvidia-smi's output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from nodefacts_agent.recordings.logs import Log, read_log

_SIGNS = ("Start of NVIDIA bug report log file", "nvidia-bug-report.sh Version")
_RULE = "\n" + "_" * 44
# Each is the title of a log. The script has kept only NVIDIA's lines of all but the first.
_LOG_TITLE = re.compile(
    r"^ *(?P<title>dmesg|journalctl -b -[0-9]|/var/log/[\w.]+):[ \t]*$", re.MULTILINE
)
_OF_THIS_BOOT = ("journalctl -b -0", "dmesg")
_DEVICE = re.compile(
    r"^(?:(?P<domain>[0-9a-f]{4,8}):)?(?P<place>[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) (?P<words>.*)"
    r"(?P<body>(?:\n[ \t]+\S.*)*)",
    re.MULTILINE,
)
_IDS = re.compile(r"\[(?P<pci_class>[0-9a-f]{4})\]: .*\[10de:(?P<device>[0-9a-f]{4})\]")
_DRIVER = re.compile(r"Kernel driver in use: (?P<driver>[-\w]+)")
_PRODUCT = re.compile(r"System Information *\n(?:[ \t].*\n){0,3}?\s+Product Name: (?P<name>.*\S)")


class PciCard(NamedTuple):
    """One of NVIDIA's devices, as lspci lists it."""

    address: str
    pci_class: str
    device: str
    # It is empty for a card that has none, and None where lspci has not said.
    driver: str | None
    is_unreachable: bool


@dataclass(frozen=True, slots=True)
class BugReport:
    log: Log | None
    # It is None if the machine has no lspci.
    cards: list[PciCard] | None
    product: str


def is_bug_report(text: str) -> bool:
    return any(text.find(sign, 0, 10_000) >= 0 for sign in _SIGNS)


def read_bug_report(text: str) -> BugReport:
    logs: dict[str, Log] = {}
    listings, product = [], ""
    for section in text.split(_RULE):
        title, _, _ = section[:1000].lstrip("_ \t\n").partition("\n")
        if "lspci" in title and not title.startswith("Skipping"):
            listings.append(section)
        elif "dmidecode" in title and (found := _PRODUCT.search(section)):
            product = found["name"][:100]
        elif title.startswith("Scanning kernel log") or _LOG_TITLE.match(title):
            logs |= {name: log for name, part in _titled(section) if (log := read_log(part))}
    return BugReport(_this_boot(logs), _cards("\n".join(listings)), product)


def _titled(section: str) -> Iterator[tuple[str, str]]:
    for title, following in pairwise((*_LOG_TITLE.finditer(section), None)):
        if title:
            yield title["title"], section[title.end() : following.start() if following else None]


def _this_boot(logs: dict[str, Log]) -> Log | None:
    """The files of syslog span many boots, and the script has cut the marks between them."""
    chosen = [title for title in _OF_THIS_BOOT if title in logs]
    chosen = chosen or [title for title in logs if title.startswith("/var/log")][:1]
    if not chosen:
        return None
    merged = Log()
    for title, log in logs.items():
        if title not in chosen:
            merged.earlier += (*log.earlier, *log.lines)
    # dmesg is not filtered, so its last line is nearer to the moment of the report.
    for title in reversed(chosen):
        merged.merge(logs[title])
    return merged


def _cards(listings: str) -> list[PciCard] | None:
    """The script runs lspci several times: with numeric ids, and with each device's driver."""
    ids, drivers, unreachable, has_ids = {}, {}, set(), False
    for device in _DEVICE.finditer(listings):
        address = f"{device['domain'] or '0000'}:{device['place']}"
        has_ids = has_ids or "]: " in device["words"]
        if found := _IDS.search(device["words"][:500]):
            ids[address] = found
        if device["body"]:
            driver = _DRIVER.search(device["body"])
            drivers[address] = driver["driver"] if driver else ""
        if "(rev ff)" in device["words"]:
            unreachable.add(address)
    cards = [
        PciCard(a, found["pci_class"], found["device"], drivers.get(a), a in unreachable)
        for a, found in sorted(ids.items())
    ]
    return cards if has_ids else None
