"""The ledger as a table, with the faults of one incident together, or as CSV."""

from collections.abc import Sequence

from nodefacts.render.rows import aligned, print_csv
from nodefacts.render.terminal import heading, say
from nodefacts_core.base.text import count, printable, some
from nodefacts_core.ledger.incidents import Scope
from nodefacts_core.reports.faults import EpisodeLine, FaultsView, IncidentLine

_HEADERS = (
    "opened",
    "node",
    "device",
    "serial",
    "check",
    "level",
    "failure",
    "state",
    "pods",
    "detail",
)
# Of an incident that is listed among others, so many faults are shown.
_OF_AN_INCIDENT = 5


def print_ledger(view: FaultsView, is_whole: bool) -> None:
    """Where a node, a card or a pod was asked about, all its faults are listed by time."""
    by_name = {one["name"]: one for one in view["faults"]}
    if not by_name:
        print("No fault is recorded." if is_whole else "No recorded fault matches.")
    grouped = {name for one in view["incidents"] for name in one["faults"]} if is_whole else set()
    if alone := [one for one in view["faults"] if one["name"] not in grouped]:
        print_episodes(alone)
    blocks = []
    for incident in view["incidents"]:
        lines = _incident_lines(incident)
        members = [
            by_name[name] for name in incident["faults"] if name in grouped and name in by_name
        ]
        if members:
            lines += (
                f"  {line}"
                for line in aligned(_HEADERS, list(map(_row, members[:_OF_AN_INCIDENT])))
            )
        if more := len(members[_OF_AN_INCIDENT:]):
            lines.append(
                f"  and {more:,} more; `nodefacts faults NODE` lists one node's faults, and -o "
                "csv lists all"
            )
        blocks.append("\n".join(lines))
    if blocks:
        print(("\n" if alone else "") + "\n\n".join(blocks))
    _print_notes(view)


def _print_notes(view: FaultsView) -> None:
    notes = [f"Warning: on {one['node']}, {one['message']}." for one in view["movedCards"]]
    still_open = [one for one in view["faults"] if not one["closedAt"]]
    causes = dict.fromkeys(one["podsUnknown"] for one in still_open if one["podsUnknown"])
    notes += (
        f"A ? means that the pods on that device are not known: {why}." for why in list(causes)[:3]
    )
    if view["faults"]:
        notes.append(f"{count(len(view['faults']), 'fault')}, {len(still_open):,} open.")
    if notes:
        print("", *map(printable, notes), sep="\n")


def print_episodes(episodes: Sequence[EpisodeLine], indent: int = 0) -> None:
    print("\n".join(" " * indent + line for line in aligned(_HEADERS, list(map(_row, episodes)))))


def _row(one: EpisodeLine) -> tuple[str, ...]:
    return (
        one["openedAt"],
        one["node"],
        one["device"],
        one["serial"] or one["uuid"],
        one["check"],
        one["level"],
        f"#{one['failure']}" if one["failure"] else "",
        one["closedBecause"] or one["state"],
        some(one["pods"], 1) or ("?" if one["podsUnknown"] else ""),
        one["detail"],
    )


def print_incident(incident: IncidentLine) -> None:
    title, source = _incident_lines(incident)
    heading(title)
    say(source.strip(), indent=2)
    say(f"Nodes: {some(incident['nodes'], 5)}.", indent=2)


def _incident_lines(incident: IncidentLine) -> list[str]:
    preposition = "under" if incident["scope"] == Scope.SWITCH else "in"
    where = f"{preposition} {incident['scope']} {incident['place']}"
    size = f"{count(len(incident['faults']), 'fault')} on {count(len(incident['nodes']), 'node')}"
    return [
        printable(f"One incident at {incident['began']}: {size} {where}"),
        printable(f"  Likeliest source: {incident['source']}, since {incident['because']}."),
    ]


def print_as_csv(view: FaultsView) -> None:
    """The column `incident` names the likeliest source's episode."""
    incidents = {name: one["faults"][0] for one in view["incidents"] for name in one["faults"]}
    rows = ((*map(_cell, one.values()), incidents.get(one["name"], "")) for one in view["faults"])
    print_csv((*EpisodeLine.__annotations__, "incident"), rows)


def _cell(value: object) -> str:
    return " | ".join(value) if isinstance(value, list | tuple) else str(value)
