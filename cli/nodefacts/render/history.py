"""A Node's changes, the oldest first."""

from nodefacts.render.terminal import heading, say, table
from nodefacts_core.base.text import count
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.node.history import Why
from nodefacts_core.reports.history import ChangedKey, HistoryEntry, HistoryView

_WORDS: dict[str, str] = {
    Why.FIRST: "the node's first report",
    Why.FACTS: "the node's facts changed",
    Why.RULE: "a rule was edited",
    Why.CONFIGURATION: "the configuration changed",
    Why.HAND_EDIT: "a hand edit was put back",
    Why.APPROVAL: "a held change was approved",
    Why.ACCEPT: "its hardware or a fault was accepted",
    Why.SILENCE: "nobody had looked at the node for a while",
    Why.REBOOT: "the machine had booted again",
    Why.SWAP: "a card was swapped, added or taken out",
    Why.FIRMWARE: "firmware was updated",
    Why.QUARANTINE: "the node was quarantined",
    Why.RELEASE: "the node was released from quarantine",
}


def print_history(view: HistoryView, asked: str) -> None:
    if view["since"] is None:
        say(f"Node {view['node']} has no history: no master of this release has changed it.")
    elif not view["entries"]:
        say(f"No change of {asked} is recorded on {view['node']} since {view['since']}.")
    for index, entry in enumerate(view["entries"]):
        heading(f"{entry['time']}  {cause_of(entry)}", first=not index)
        table((), map(row_of, entry["changes"]), 2, whole=1)
        if entry["unlisted"] and not asked:
            keys = count(entry["unlisted"], "key")
            say(f"and {keys} more" if entry["changes"] else keys, indent=2)


def cause_of(entry: HistoryEntry) -> str:
    words = _WORDS.get(entry["cause"], entry["cause"])
    if entry["by"]:
        words += f" ({entry['by']})"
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
