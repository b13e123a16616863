"""A card's faults as Markdown, for its vendor. It names no pod, since pods are private."""

import re
from collections.abc import Iterator, Sequence

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, printable
from nodefacts_core.health.record import Ending
from nodefacts_core.reports.faults import EpisodeLine, FaultsView

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")
_ENDINGS: dict[str, str] = {
    Ending.RECOVERED: "the device read clean again",
    Ending.RESET: "the GPU was reset",
    Ending.REBOOTED: "the machine was booted again",
    Ending.REPLACED: "the card was replaced",
    Ending.ACCEPTED: "an operator closed it",
    Ending.NODE_DELETED: "the node left the cluster, with no repair seen",
    Ending.RECORD_LOST: "the node's record was removed, with no repair seen",
}


def print_evidence(view: FaultsView) -> None:
    by_card = group_by(view["faults"], lambda one: one["uuid"] or (one["node"], one["device"]))
    blocks = [block for episodes in by_card.values() for block in _of_card(episodes)]
    print("\n\n".join(blocks) or "No recorded fault matches.")


def _of_card(episodes: Sequence[EpisodeLine]) -> Iterator[str]:
    last = episodes[-1]

    def known(field: str) -> str:
        return next((str(value) for one in reversed(episodes) if (value := one.get(field))), "")

    name = known("model") or last["component"].upper() or "Device"
    identity = (
        f"serial number {known('serial')}" if known("serial") else last["uuid"] or last["device"]
    )
    yield f"# {_text(name)}, {_text(identity)}"
    failures = max(one["failure"] for one in episodes)
    yield _table(
        {
            "Model": known("model"),
            "Serial number": known("serial"),
            "UUID": last["uuid"],
            "Firmware": known("firmware"),
            "Machine": known("machine"),
            "Last fault on": f"{last['node']}, at PCI address {last['device']}",
            "Failures": f"{failures}, in {count(len(episodes), 'recorded fault')}"
            if failures
            else "",
        }
    )
    for episode in episodes:
        yield from _of_episode(episode)


def _of_episode(one: EpisodeLine) -> Iterator[str]:
    number = f"Failure {one['failure']}" if one["failure"] else one["level"].capitalize()
    yield f"## {_text(number)}, {one['openedAt']}: {_text(one['detail'])}"
    ending = _ENDINGS.get(one["closedBecause"], one["closedBecause"])
    yield _table(
        {
            "Node": f"{one['node']}, at PCI address {one['device']}",
            "Check": f"{one['check']} ({one['level']}; remedy: {one['remedy']})",
            "Ended": f"{one['closedAt']}, when {ending}" if one["closedAt"] else "Not yet",
            "Driver": one["driver"],
            "Firmware": one["firmware"],
            "Kernel": one["kernel"],
            "BIOS": one["bios"],
        }
    )
    if one["evidence"]:
        yield "The kernel's log:"
        # No text can end a block that is indented, as it could one between fences.
        yield "\n".join(f"    {printable(line)}" for line in one["evidence"])


def _table(rows: dict[str, str]) -> str:
    lines = (f"| {name} | {_text(value)} |" for name, value in rows.items() if value)
    return "\n".join(("| | |", "|---|---|", *lines))


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
