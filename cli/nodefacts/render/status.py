"""The fleet: a line for each node, then what is wrong, grouped, and the totals."""

from typing import Any

from nodefacts.render.terminal import Cell, heading, is_narrow, say, styled, table, width
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.syntax import unprefixed

_MOST_PROBLEMS = 15

Row = tuple[str, str, Cell, Cell, Cell]


def needs_attention(node: dict[str, Any]) -> bool:
    return bool(_troubles(node))


def print_status(view: dict[str, Any]) -> None:
    nodes, master, summary = view["nodes"], view["master"], view["summary"]
    table(("NODE", "GPUS", "DRIVER", "HEARD", "STATE"), _fitted(list(map(_row, nodes))), whole=4)
    groups: dict[str, list[str]] = {}
    for node in nodes:
        for text in _details(node):
            groups.setdefault(text, []).append(node["name"])
    if groups:
        heading("Problems")
    for text, names in sorted(groups.items(), key=lambda item: -len(item[1]))[:_MOST_PROBLEMS]:
        say(some(names), "yellow", 2)
        say(text, indent=4)
    if len(groups) > _MOST_PROBLEMS:
        say(f"{len(groups) - _MOST_PROBLEMS:,} more; -o json has all.", indent=2)
    _print_waiting(nodes)
    notes = [f"Cannot {fault['subject']}: {fault['message']}" for fault in master.get("faults", ())]
    if not master.get("leading", True):
        notes.append("This replica is not the leader, so it lists no nodes.")
    notes += [f"The configuration was refused: {error}" for error in master["configErrors"]]
    notes += [f"Rule {rule}: {text}" for rule, text in master["brokenRules"].items()]
    if strays := master["agentsWithoutNode"]:
        notes.append(f"Agents report for nodes that do not exist: {some(strays)}")
    if notes:
        heading("Master")
        table((), [(styled("!", "yellow"), note) for note in notes], 2, whole=1)
    parts = [f"{summary['connected']:,} connected"]
    for key, words in (
        ("neverReported", "never reported"),
        ("withProblems", "with problems"),
        ("waiting", "with losses waiting"),
        ("held", "held by the brake"),
        ("contested", "contested"),
    ):
        if summary.get(key):
            parts.append(f"{summary[key]:,} {words}")
    totals = (
        f"{count(summary['nodes'], 'node')}, {count(summary['gpus'], 'GPU')}: {', '.join(parts)}."
    )
    heading(totals + " This is a dry run." * master["dryRun"], first=not (nodes or notes))


def _print_waiting(nodes: list[dict[str, Any]]) -> None:
    """One entry for all the nodes on which the same keys wait for the same reason."""
    groups: dict[tuple[str, tuple[str, ...]], dict[str, dict[str, Any]]] = {}
    for node in nodes:
        by_reason: dict[str, list[dict[str, Any]]] = {}
        for loss in node.get("waiting", ()):
            by_reason.setdefault(loss["why"], []).append(loss)
        for why, losses in by_reason.items():
            keys = tuple(sorted(unprefixed(loss["key"]) for loss in losses))
            groups.setdefault((why, keys), {})[node["name"]] = min(losses, key=_seconds_left)
    if groups:
        heading("Waiting to go")
    for (why, keys), by_node in list(groups.items())[:_MOST_PROBLEMS]:
        soonest = min(by_node.values(), key=_seconds_left)
        say(f"{some(list(by_node))}: {some(keys)}", "yellow", 2)
        say(f"Each waits {soonest['waits']}: {why}.", indent=4)
    if len(groups) > _MOST_PROBLEMS:
        say(f"{len(groups) - _MOST_PROBLEMS:,} more; -o json has all.", indent=2)


def _seconds_left(loss: dict[str, Any]) -> int:
    return int(loss["secondsLeft"])


def _fitted(rows: list[Row]) -> list[Row]:
    """Clouds give nodes long names. Shortened, each node still has one line."""
    if not (rows and is_narrow()):
        return rows
    gpus, driver, state = (max(len(row[column]) for row in rows) for column in (1, 2, 4))
    # The gaps between the columns, and HEARD.
    room = width() - 13 - max(driver, len("DRIVER")) - min(max(state, len("STATE")), 14)
    names = max(len(row[0]) for row in rows)
    gpus = min(gpus, max(room - names, 20))
    return [
        (_short_name(row[0], room - max(gpus, len("GPUS"))), _cut(row[1], gpus), *row[2:])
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


def _row(node: dict[str, Any]) -> Row:
    model = node["model"].replace("NVIDIA-", "") if is_narrow() else node["model"]
    gpus = f"{node['gpus']} x {model or '?'}" if node["gpus"] else "-"
    seconds, troubles = node["secondsSinceHeard"], _troubles(node)
    colour = "bold red" if seconds is None else "yellow" if troubles else "green"
    heard = "NEVER" if seconds is None else _age(seconds)
    return (
        node["name"],
        gpus,
        node["driver"] or "-",
        styled(heard, colour * (seconds is None)),
        styled(", ".join(troubles) or "ok", colour),
    )


def _age(seconds: int) -> str:
    for unit, letter in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * unit:
            return f"{seconds // unit}{letter}"
    return f"{seconds}s"


def _troubles(node: dict[str, Any]) -> list[str]:
    if node["secondsSinceHeard"] is None:
        return ["NO REPORT", *[f"{len(node['held'])} held"] * bool(node["held"])]
    # Held, contested and unknown things are among the problems too, and are counted once.
    others = [
        p
        for p in node["problems"]
        if p["subject"] not in ("brake", *node["contested"], *node["unknown"])
    ]
    numbers = {
        "unknown": len(node["unknown"]),
        "waiting": len(node.get("waiting", ())),
        "held": len(node["held"]),
        "contested": len(node["contested"]),
        "unwritten": node["unwritten"],
    }
    return [
        *["agent away"] * (not node["connected"]),
        *[count(len(others), "problem")] * bool(others),
        *(f"{number} {word}" for word, number in numbers.items() if number),
    ]


def _details(node: dict[str, Any]) -> list[str]:
    if node["secondsSinceHeard"] is None:
        return [
            (
                "No agent has reported to this master. The labels stay as they are; check that an "
                "agent pod runs there."
            )
        ]
    texts = [f"{feature}: {reason}" for feature, reason in node["unknown"].items()]
    texts += [f"{problem['subject']}: {problem['message']}" for problem in node["problems"]]
    return list(dict.fromkeys(texts))
