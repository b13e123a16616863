"""Faults by node and device."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from nodefacts.render.terminal import Cell, heading, print_warnings, say, styled, table
from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, some
from nodefacts_core.health.checks import CHECKS, Clears
from nodefacts_core.health.life import State
from nodefacts_core.health.repeats import CHECK as REPEATED
from nodefacts_core.health.unexpected import CHECK as UNEXPECTED
from nodefacts_core.reports.health import (
    Acceptance,
    AcceptView,
    FaultLine,
    HealthView,
    NodeHealth,
    Standing,
    is_failing,
    miscounts,
    tally_of,
)

_STYLES = {"fail": "red", "warn": "yellow"}
_REMARKS: dict[str, str] = {
    State.RECOVERING: "The error is gone for now. The fault clears if the error stays away.",
    State.UNVERIFIED: "The fault cannot be verified until the driver is up, so rules ignore it.",
    State.UNBACKED: (
        "The driver has not asked for a reset. If the Xid does not come again for 30 minutes, "
        "this fault becomes a warning."
    ),
    State.FADED: "The driver has not asked for a reset, and the Xid has not come again.",
}
_STANDINGS = {
    Standing.FAILING: "failing",
    Standing.WARNING: "with warnings",
    Standing.UNKNOWN: "unknown",
    Standing.HEALTHY: "healthy",
    Standing.UNCHECKED: "with GPUs that no check covers",
    Standing.BARE: "with no GPU or RDMA adapter",
}


def print_health(view: HealthView, in_full: bool) -> None:
    """Of a fleet, only the nodes that have something to say are listed."""
    nodes = view["nodes"]
    listed = [node for node in nodes if in_full or _is_notable(node)]
    for index, node in enumerate(sorted(listed, key=lambda node: not is_failing(node))):
        heading(f"{node['name']}: {verdicts_of(node)}", first=not index)
        print_faults(node, in_full)
    if in_full:
        return
    print_miscounts(wrong := miscounts(view), first=not listed)
    if listed or wrong:
        say()
    say(f"{count(len(nodes), 'node')}{f': {standings(tally_of(nodes))}' if nodes else ''}.")
    if unread := [node["name"] for node in nodes if node.get("unchecked")]:
        say(f"The kernel log is not read on {some(unread)}; `nodefacts health NODE` says more.")


def print_miscounts(texts: Sequence[str], first: bool = False) -> None:
    print_warnings("Groups with the wrong number of nodes", [f"{text}." for text in texts], first)


def _is_notable(node: NodeHealth) -> bool:
    return bool(node["faults"] or node["unconfirmed"] or node["notes"]) or is_failing(node)


def verdicts_of(node: NodeHealth) -> str:
    words = [
        f"{name} {word}" for name, word in (("GPUs", node["gpu"]), ("RDMA", node["rdma"])) if word
    ]
    if not node["gpu"] and (gpus := node.get("gpus")):
        words.insert(0, f"{count(gpus, 'GPU')}, which no check covers")
    if node["remedy"]:
        words.append(f"remedy: {node['remedy']}")
    return ", ".join(words) or "no GPU or RDMA adapter is known"


def print_faults(node: NodeHealth, in_full: bool) -> None:
    rows: list[Sequence[Cell]] = []
    # A card that has to be replaced needs no reboot first.
    replacements = {
        fault["device"]: fault["nextStep"]
        for fault in node["faults"]
        if fault["check"] == REPEATED and fault["level"] == "fail"
    }
    for fault in node["faults"]:
        level = styled(fault["level"], _STYLES.get(fault["level"], ""))
        rows.append((_device(fault), level, f"{fault['detail']} [{fault['check']}]"))
        if remark := _REMARKS.get(fault.get("state", "")):
            rows.append(("", "", remark))
        rows.append(("", "", f"Next: {replacements.get(fault['device'], fault['nextStep'])}."))
        if in_full:
            rows += [("", "", styled(text, "dim")) for text in _particulars(fault)]
            rows.append(("", "", styled(f"The fault clears {fault['clears']}.", "dim")))
            if fault["clears"] == Clears.RESET and fault.get("since"):
                command = f"nodefacts accept {node['name']} --fault {fault['check']}"
                advice = f"After a reset that the driver did not ask for, run `{command}`."
                rows.append(("", "", styled(advice, "dim")))
    for fault in node["unconfirmed"]:
        detail = f"{fault['detail']} [{fault['check']}]"
        rows.append((_device(fault), styled("unsure", "dim"), detail))
    table((), rows, 2, whole=2)
    for note in node["notes"]:
        say(f"Note: {note}" + ("" if note.endswith("?") else "."), indent=2)
    if in_full:
        _print_the_rest(node, is_quiet=not rows and not node["notes"])


def _print_the_rest(node: NodeHealth, is_quiet: bool) -> None:
    unchecked = node.get("unchecked", {})
    if is_quiet:
        say("No fault in what was checked." if unchecked else "No fault.", indent=2)
    for line in unchecked_lines(unchecked):
        say(line, "dim", indent=2)
    if node["baseline"]:
        say(f"Baseline: {node['baseline']}.", "dim", indent=2)
    if node["conditions"]:
        pairs = ", ".join(f"{name}={status}" for name, status in node["conditions"].items())
        say(f"Conditions: {pairs}.", "dim", indent=2)


def unchecked_lines(unchecked: Mapping[str, str]) -> Iterator[str]:
    for why, checks in group_by(unchecked, unchecked.__getitem__).items():
        yield f"Not checked, since {why}: {', '.join(checks)}."


def _particulars(fault: FaultLine) -> Iterator[str]:
    if uuid := fault.get("uuid"):
        serial = f", with the serial number {fault['serial']}" if fault.get("serial") else ""
        yield f"The card is {uuid}{serial}."
    if since := fault.get("since"):
        yield f"The fault began at {since}."
    if (failures := fault.get("failures", 0)) > 1 and fault["check"] != REPEATED:
        yield f"This card has asked for {failures} reboots recently."


def _device(fault: FaultLine) -> str:
    component, device = fault["component"], fault["device"]
    return device if device.lower().startswith(component) else f"{component} {device}"


def standings(tally: Mapping[Standing, int]) -> str:
    return ", ".join(f"{tally[one]:,} {words}" for one, words in _STANDINGS.items() if tally[one])


def print_accepted(view: AcceptView, is_of_faults: bool) -> None:
    nodes, is_dry = view["nodes"], view["dryRun"]
    sections = {
        "Accepted": [(node["name"], text) for node in nodes for text in node["accepted"]],
        "Would close" if is_dry else "Closed": _fault_rows(nodes, "closed"),
        "Open again, since the evidence is still there": _fault_rows(nodes, "reopened"),
        "Still open; --fault CHECK closes one by hand": _fault_rows(nodes, "remaining"),
    }
    if not is_of_faults:
        later = "what it has now" if is_dry else "what its agent next reports to a master"
        rows = [(node["name"], node["before"], node["after"] or later) for node in nodes]
        table(("NODE", "BASELINE WAS", "WOULD BE" if is_dry else "IS NOW"), rows, whole=1)
    for index, (title, listed) in enumerate((t, rows) for t, rows in sections.items() if rows):
        heading(title, first=is_of_faults and not index)
        table((), listed, 2, whole=1)
    waiting = [node["name"] for node in nodes if not (node["done"] or is_dry)]
    if waiting and is_of_faults:
        say(f"The labels of {some(waiting)} will change once an agent has reported to a master.")
    if any(CHECKS[one["check"]].is_of_baseline for node in nodes for one in node["reopened"]):
        say("If the hardware was changed on purpose, run `nodefacts accept` without --fault.")
    if any(one["check"] == UNEXPECTED for n in nodes for one in (*n["reopened"], *n["remaining"])):
        say(
            f"`accept` cannot close a fault of the check {UNEXPECTED}. Repair the node, or "
            "correct the configuration key `expect`."
        )
    table((), list(view["failed"].items()), whole=1)


def _fault_rows(
    nodes: Sequence[Acceptance], which: Literal["closed", "reopened", "remaining"]
) -> list[tuple[str, str]]:
    return [
        (node["name"], f"{_device(fault)}: {fault['detail']} [{fault['check']}]")
        for node in nodes
        for fault in node[which]
    ]
