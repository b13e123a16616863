"""A card's faults as Markdown, for its vendor. It names no pod, since pods are private."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import printable
from nodefacts_core.health.record import Ending
from nodefacts_core.reports.faults import EpisodeLine, FaultsView

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")
_ENDINGS: dict[str, str] = {
    Ending.RECOVERED: "the device no longer showed the error",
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
    last, known = episodes[-1], partial(_known, episodes)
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
            "Failures": str(failures or ""),
        }
    )
    # One failure shows in several checks.
    for together in group_by(episodes, lambda one: one["failure"] or one["name"]).values():
        yield from _of_failure(together)


def _of_failure(episodes: Sequence[EpisodeLine]) -> Iterator[str]:
    first = episodes[0]
    unnumbered = "Fault" if first["level"] == "fail" else "Warning"
    title = f"Failure {first['failure']}" if first["failure"] else unnumbered
    yield f"## {title}, {first['openedAt']}"
    yield "\n".join(f"- {_text(_finding(one))}" for one in episodes)
    yield _table(
        {
            "Node": f"{first['node']}, at PCI address {first['device']}",
            "Driver": _known(episodes, "driver"),
            "Firmware": _known(episodes, "firmware"),
            "Kernel": _known(episodes, "kernel"),
            "BIOS": _known(episodes, "bios"),
        }
    )
    if lines := dict.fromkeys(line for one in episodes for line in one["evidence"]):
        yield "The kernel's log:"
        # No text can end a block that is indented, as it could one between fences.
        yield "\n".join(f"    {printable(line)}" for line in lines)
    else:
        yield "No line of the kernel's log was recorded for it."


def _finding(one: EpisodeLine) -> str:
    ending = _ENDINGS.get(one["closedBecause"], one["closedBecause"])
    ended = (
        f"It ended at {one['closedAt']}, when {ending}" if one["closedAt"] else "It is still open"
    )
    return f"Check {one['check']}, remedy {one['remedy']}: {one['detail']}. {ended}."


def _known(episodes: Sequence[EpisodeLine], field: str) -> str:
    """Returns the latest value that is not empty."""
    return next((str(value) for one in reversed(episodes) if (value := one.get(field))), "")


def _table(rows: dict[str, str]) -> str:
    lines = (f"| {name} | {_text(value)} |" for name, value in rows.items() if value)
    return "\n".join(("| | |", "|---|---|", *lines))


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
