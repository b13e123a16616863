"""Faults by node and device."""

from collections import Counter
from collections.abc import Sequence

from nodefacts.render.terminal import Cell, heading, say, styled, table
from nodefacts_core.base.text import count
from nodefacts_core.reports.health import AcceptView, FaultLine, HealthView, NodeHealth, is_failing

_STYLES = {"fail": "red", "warn": "yellow"}
_UNCHECKED, _BARE = "with GPUs that no check covers", "with no GPU or RDMA adapter"


def print_health(view: HealthView, in_full: bool) -> None:
    """Of a fleet, only the nodes that have something to say are listed."""
    nodes = view["nodes"]
    listed = [node for node in nodes if in_full or _is_notable(node)]
    for index, node in enumerate(sorted(listed, key=lambda node: not is_failing(node))):
        _print_node(node, in_full, first=not index)
    if in_full:
        return
    if listed:
        say()
    say(_summary(nodes))


def _is_notable(node: NodeHealth) -> bool:
    return bool(node["faults"] or node["unconfirmed"] or node["notes"]) or is_failing(node)


def _print_node(node: NodeHealth, in_full: bool, first: bool) -> None:
    words = [
        f"{name} {word}" for name, word in (("GPUs", node["gpu"]), ("RDMA", node["rdma"])) if word
    ]
    if not node["gpu"] and (gpus := node.get("gpus")):
        words.insert(0, f"{count(gpus, 'GPU')}, which no check covers")
    if node["remedy"]:
        words.append(f"remedy: {node['remedy']}")
    heading(f"{node['name']}: {', '.join(words) or 'no GPU or RDMA adapter is known'}", first)
    rows: list[Sequence[Cell]] = []
    for fault in node["faults"]:
        level = styled(fault["level"], _STYLES.get(fault["level"], ""))
        rows.append((_device(fault), level, f"{fault['detail']} [{fault['check']}]"))
        rows.append(("", "", f"Next: {fault['nextStep']}."))
        if in_full:
            rows.append(("", "", styled(f"It clears {fault['clears']}.", "dim")))
    for fault in node["unconfirmed"]:
        detail = f"{fault['detail']} [{fault['check']}]"
        rows.append((_device(fault), styled("unsure", "dim"), detail))
    table((), rows, 2, whole=2)
    for note in node["notes"]:
        say(f"Note: {note}.", indent=2)
    if in_full and not rows and not node["notes"]:
        say("No fault.", indent=2)
    if in_full and node["baseline"]:
        say(f"Baseline: {node['baseline']}.", "dim", indent=2)
    if in_full and node["conditions"]:
        pairs = ", ".join(f"{name}={status}" for name, status in node["conditions"].items())
        say(f"Conditions: {pairs}.", "dim", indent=2)


def _device(fault: FaultLine) -> str:
    return f"{fault['component']} {fault['device']}"


def _summary(nodes: Sequence[NodeHealth]) -> str:
    tally = Counter(map(_standing, nodes))
    order = ("failing", "with warnings", "unknown", "healthy", _UNCHECKED, _BARE)
    parts = ", ".join(f"{tally[word]:,} {word}" for word in order if tally[word])
    return f"{count(len(nodes), 'node')}{f': {parts}' if parts else ''}."


def _standing(node: NodeHealth) -> str:
    if is_failing(node):
        return "failing"
    if node["faults"]:
        return "with warnings"
    if node["notes"] or "unknown" in (node["gpu"], node["rdma"]):
        return "unknown"
    if node.get("gpus") and not node["gpu"]:
        return _UNCHECKED
    return "healthy" if node["gpu"] or node["rdma"] else _BARE


def print_accepted(view: AcceptView) -> None:
    later = "what it has now" if view["dryRun"] else "what its agent next reports to a master"
    rows = [(node["name"], node["before"], node["after"] or later) for node in view["nodes"]]
    table(("NODE", "BASELINE WAS", "WOULD BE" if view["dryRun"] else "IS NOW"), rows, whole=1)
    if accepted := [(node["name"], text) for node in view["nodes"] for text in node["accepted"]]:
        heading("Accepted")
        table((), accepted, 2, whole=1)
    table((), list(view["failed"].items()), whole=1)
