"""The fleet: a line for each node, then what is wrong, grouped, and the totals."""

from collections.abc import Iterable
from typing import NamedTuple

from nodefacts.render.faults import print_incident
from nodefacts.render.health import print_miscounts, standings
from nodefacts.render.terminal import (
    Cell,
    heading,
    is_narrow,
    print_warnings,
    say,
    styled,
    table,
    width,
)
from nodefacts_core.base.errors import Topic
from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.reports.health import Standing
from nodefacts_core.reports.status import (
    SAID_BY_THE_MASTER,
    HeldByHand,
    MasterLine,
    NodeLine,
    Overview,
    StatusSummary,
    StatusView,
    Versions,
    WaitingLoss,
)

_MOST_PROBLEMS = 15


class Row(NamedTuple):
    name: str
    gpus: str
    driver: Cell
    heard: Cell
    state: Cell


def needs_attention(node: NodeLine) -> bool:
    return bool(_troubles(node))


def has_never_reported(node: NodeLine) -> bool:
    is_unheard = node["connected"] is not None and node["secondsSinceHeard"] is None
    return is_unheard and "returnsWithin" not in node


def print_status(view: StatusView) -> None:
    nodes, master = view["nodes"], view["master"]
    notes = _notes_on(master) if master else []
    table(("NODE", "GPUS", "DRIVER", "HEARD", "STATE"), _fitted(list(map(_row, nodes))), whole=4)
    for incident in view.get("incidents", ()):
        print_incident(incident)
    _print_problems(nodes)
    print_waiting(nodes)
    _print_groups(
        "In quarantine",
        [(one["name"], quarantine_of(one["quarantine"])) for one in nodes if "quarantine" in one],
    )
    overview = view.get("overview")
    print_miscounts(overview.get("miscounts", ()) if overview else ())
    print_warnings("Master", notes)
    totals = _totals(view["summary"])
    if outside := view["summary"].get("outOfScope"):
        totals += f" No agent is meant to run on {count(outside, 'other node')}."
    if master and master["dryRun"]:
        totals += " This is a dry run."
    heading(totals, first=not (nodes or notes))
    if overview:
        _print_overview(overview, nodes)
    if versions := view.get("versions"):
        _print_versions(versions, master)


def _print_versions(versions: Versions, master: MasterLine | None) -> None:
    if master:
        say(f"The master runs nodefacts {master['version']}.", "dim")
    if not master or master["version"] != versions["command"]:
        say(f"This command is nodefacts {versions['command']}.", "dim")
    for version, names in list(versions["otherAgents"].items())[:_MOST_PROBLEMS]:
        say(f"Agents run another version, {version}, on {some(names)}.", "yellow")


def _print_overview(overview: Overview, nodes: list[NodeLine]) -> None:
    """Each line names the command that says more."""
    found = {command: f"not run: {why}" for command, why in overview["notRun"].items()}
    if "health" in overview:
        found["health"] = standings(overview["health"]) or "no nodes"
    if totals := overview.get("check"):
        numbers = f"{count(totals['errors'], 'error')}, {count(totals['warnings'], 'warning')}"
        found["check"] = numbers if any(totals.values()) else "no findings"
    if "outliers" in overview:
        found["outliers"] = count(overview["outliers"], "outlier")
    table(
        (),
        [(f"nodefacts {name}", found[name]) for name in ("health", "check", "outliers")],
        2,
        whole=1,
    )
    by_cause = lists_by_key(
        (one["podsUnknown"], one["name"]) for one in nodes if "podsUnknown" in one
    )
    for why, names in list(by_cause.items())[:_MOST_PROBLEMS]:
        say(f"The pods that used the faulty devices of {some(names)} are not known: {why}.", "dim")
    if worst := min(filter(needs_attention, nodes), key=_urgency, default=None):
        say(f"`nodefacts status {worst['name']}` shows that node on one page.", "dim")


def _urgency(node: NodeLine) -> int:
    return list(Standing).index(node.get("health", Standing.HEALTHY))


def quarantine_of(held: HeldByHand) -> str:
    by = f" by {held['by']}" if held["by"] else ""
    since = f" since {held['since']}" if held["since"] else ""
    text = f"Quarantined{by}{since}: {held['reason']}"
    lifted = (
        ". Its taint has been removed by hand; run `nodefacts quarantine` to put the taint back, "
        "or add --release to end the quarantine"
    )
    return text if held["isTainted"] else text + lifted


def _notes_on(master: MasterLine) -> list[str]:
    notes = [f"Cannot {fault['subject']}: {fault['message']}" for fault in master.get("faults", ())]
    if not master.get("leading", True):
        notes.append("This replica is not the leader, so it lists no nodes.")
    notes += [f"The configuration was refused: {error}" for error in master["configErrors"]]
    notes += [f"Rule {rule}: {text}" for rule, text in master["brokenRules"].items()]
    if strays := master["agentsWithoutNode"]:
        notes.append(f"Agents report for nodes that do not exist: {some(strays)}")
    return [*notes, *master.get("missing", ())]


def _totals(summary: StatusSummary) -> str:
    returning = summary.get("returning", 0)
    numbers = {
        "returning to a new leader": returning,
        "never reported": (summary["neverReported"] or 0) - returning,
        "with problems": summary["withProblems"],
        "with losses waiting": summary.get("waiting", 0),
        "held by the brake": summary["held"],
        "contested": summary["contested"],
    }
    parts = [] if summary["connected"] is None else [f"{summary['connected']:,} connected"]
    parts += [f"{number:,} {words}" for words, number in numbers.items() if number]
    size = f"{count(summary['nodes'], 'node')}, {count(summary['gpus'], 'GPU')}"
    return f"{size}: {', '.join(parts)}." if parts else f"{size}."


def _print_problems(nodes: list[NodeLine]) -> None:
    groups = lists_by_key((text, node["name"]) for node in nodes for text in details_of(node))
    commonest_first = sorted(groups, key=lambda text: -len(groups[text]))
    _print_groups("Problems", [(some(groups[text]), text) for text in commonest_first])


def print_waiting(nodes: list[NodeLine]) -> None:
    """The nodes on which the same keys wait for the same reason share one entry."""
    groups: dict[tuple[str, tuple[str, ...]], dict[str, WaitingLoss]] = {}
    for node in nodes:
        by_reason = group_by(node.get("waiting", ()), lambda loss: loss["why"])
        for why, losses in by_reason.items():
            keys = tuple(sorted(unprefixed(loss["key"]) for loss in losses))
            groups.setdefault((why, keys), {})[node["name"]] = _soonest(losses)
    entries = [
        (
            f"{some(list(by_node))}: {some(keys)}",
            f"The next change waits {_soonest(by_node.values())['waits']}: {why}.",
        )
        for (why, keys), by_node in groups.items()
    ]
    _print_groups("Waiting at the gate", entries)


def _soonest(losses: Iterable[WaitingLoss]) -> WaitingLoss:
    return min(losses, key=lambda loss: loss["secondsLeft"])


def _print_groups(title: str, groups: list[tuple[str, str]]) -> None:
    if groups:
        heading(title)
    for subjects, text in groups[:_MOST_PROBLEMS]:
        say(subjects, "yellow", 2)
        say(text, indent=4)
    if len(groups) > _MOST_PROBLEMS:
        say(f"{len(groups) - _MOST_PROBLEMS:,} more; -o json has all.", indent=2)


def _fitted(rows: list[Row]) -> list[Row]:
    """Clouds give nodes long names. Shortened, each node still has one line."""
    if not (rows and is_narrow()):
        return rows
    driver = max(len("DRIVER"), *(len(row.driver) for row in rows))
    state = max(len("STATE"), *(len(row.state) for row in rows))
    # HEARD and the gaps between the columns take 13.
    room = width() - 13 - driver - min(state, 14)
    names = max(len(row.name) for row in rows)
    gpus = min(max(len(row.gpus) for row in rows), max(room - names, 20))
    name_room = room - max(gpus, len("GPUS"))
    return [
        row._replace(name=_short_name(row.name, name_room), gpus=_cut(row.gpus, gpus))
        for row in rows
    ]


def _short_name(name: str, room: int) -> str:
    if len(name) <= room:
        return name
    host, dot, domain = name.partition(".")
    # Nodes share their domain, and otherwise differ mostly at the end.
    if dot and not domain[:1].isdigit() and len(host) < room:
        return _cut(name, room)
    tail = max(room * 2 // 3, 8)
    return _cut(name, max(room - tail, 4)) + name[-tail:]


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


def _row(node: NodeLine) -> Row:
    model = node["model"].replace("NVIDIA-", "") if is_narrow() else node["model"]
    gpus = f"{node['gpus']} x {model or '?'}" if node["gpus"] else "-"
    seconds, troubles = node["secondsSinceHeard"], _troubles(node)
    if has_never_reported(node):
        colour, heard = "bold red", styled("NEVER", "bold red")
    else:
        colour = "yellow" if troubles else "green"
        heard = styled("?" if seconds is None else _age(seconds))
    words = ["returning", *troubles] if "returnsWithin" in node else troubles
    state = styled(", ".join(words) or "ok", colour)
    return Row(node["name"], gpus, node["driver"] or "-", heard, state)


def _age(seconds: int) -> str:
    for unit, letter in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * unit:
            return f"{seconds // unit}{letter}"
    return f"{seconds}s"


def _troubles(node: NodeLine) -> list[str]:
    verdicts = ["failing"] if node.get("health") is Standing.FAILING else []
    verdicts += ["quarantined"] if "quarantine" in node else []
    if has_never_reported(node):
        held = [f"{len(node['held'])} held"] if node["held"] else []
        return ["NO REPORT", *verdicts, *held]
    # Held, contested and unknown things are among the problems too, and are counted once.
    others = [
        p
        for p in node["problems"]
        if p.subject not in (Topic.BRAKE, *node["contested"], *node["unknown"])
    ]
    numbers = {
        "unknown": len(node["unknown"]),
        "waiting": len(node.get("waiting", ())),
        "held": len(node["held"]),
        "contested": len(node["contested"]),
        "unwritten": node["unwritten"],
    }
    troubles = verdicts
    if node["connected"] is False and "returnsWithin" not in node:
        troubles.append("agent away")
    if others:
        troubles.append(count(len(others), "problem"))
    troubles += [f"{number} {word}" for word, number in numbers.items() if number]
    if findings := [code for code in node.get("findings", ()) if code not in SAID_BY_THE_MASTER]:
        troubles.append(count(len(findings), "finding"))
    if node.get("differsIn"):
        troubles.append("outlier")
    # Its GPUs can be unknown for a cause that is no problem of the master's, such as silence.
    is_unknown = node.get("health") is Standing.UNKNOWN and "returnsWithin" not in node
    return troubles or (["health unknown"] if is_unknown else [])


def details_of(node: NodeLine) -> list[str]:
    if has_never_reported(node):
        return [
            (
                "No agent has reported to this master. The labels stay as they are; check that an "
                "agent pod runs on the node."
            )
        ]
    texts = [f"{feature}: {reason}" for feature, reason in node["unknown"].items()]
    texts += map(str, node["problems"])
    return list(dict.fromkeys(texts))
