"""The changes of a Node or of many, the oldest first."""

from nodefacts.render.terminal import heading, say, table
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.node.history import cause_in_words
from nodefacts_core.reports.history import ChangedKey, FleetHistory, HistoryEntry, HistoryView


def print_history(view: HistoryView, asked: str, is_recent: bool) -> None:
    if view["since"] is None:
        say(f"Node {view['node']} has no history: no master of this release has changed it.")
    elif not view["entries"]:
        of_key = f" of {asked}" if asked else ""
        when = "in that time" if is_recent else f"since {view['since']}"
        say(f"No change{of_key} is recorded on {view['node']} {when}.")
    for index, entry in enumerate(view["entries"]):
        heading(f"{entry['time']}  {cause_of(entry)}", first=not index)
        _print_changes(entry, is_whole=not asked)


def print_fleet_history(view: FleetHistory, asked: str) -> None:
    for index, entry in enumerate(view["entries"]):
        span = " to ".join(dict.fromkeys((entry["time"], entry["lastTime"])))
        heading(f"{span}  {cause_of(entry)}", first=not index)
        say(f"{count(len(entry['nodes']), 'node')}: {some(entry['nodes'], 6)}", "dim", 2)
        _print_changes(entry, is_whole=not asked)
    unchanged = view["unchanged"]
    changed = f"{view['nodes'] - len(unchanged):,} of {count(view['nodes'], 'node')}"
    rest = f" None is recorded on {some(unchanged, 6)}." if unchanged and view["entries"] else ""
    heading(f"Matching changes are recorded on {changed}.{rest}", first=not view["entries"])


def _print_changes(entry: HistoryEntry, is_whole: bool) -> None:
    table((), map(row_of, entry["changes"]), 2, whole=1)
    if entry["unlisted"] and is_whole:
        keys = count(entry["unlisted"], "key")
        say(f"and {keys} more" if entry["changes"] else keys, indent=2)


def cause_of(entry: HistoryEntry) -> str:
    words = cause_in_words(entry["cause"], entry["by"])
    if entry["repeats"]:
        words += f", after {count(entry['repeats'], 'change')} like it"
    return words


def row_of(change: ChangedKey) -> tuple[str, str]:
    name = unprefixed(change["key"])
    if change["kind"] not in ("labels", "hardware"):
        name = f"{name} ({change['kind'].removesuffix('s')})"
    before, after = (
        "(none)" if v is None else v or '""' for v in (change["before"], change["after"])
    )
    return name, f"{before} -> {after}"
