"""A node's keys by owner, or one key in full."""

from itertools import groupby
from typing import Any

from nodefacts.render.labels import print_keys, print_problems, print_rules
from nodefacts.render.terminal import heading, say, styled, table
from nodefacts_core.base.errors import Problem
from nodefacts_core.node.outputs import Kind

_OWNERS = ("nodefacts", "NFD", "GPU Operator", "Kubernetes", "someone else", "nobody")


def print_explanation(view: dict[str, Any], one_key: bool) -> None:
    entries = view["entries"]
    if one_key:
        for index, entry in enumerate(entries):
            _print_entry(entry, first=not index)
    else:
        _print_all(entries)
        print_rules(view["rules"])
        print_problems([Problem(**problem) for problem in view["problems"]])
    if view["note"] and not (one_key and any(view["note"] in e["note"] for e in entries)):
        say()
        say(f"Note: {view['note']}.", "yellow")


def _print_entry(entry: dict[str, Any], first: bool) -> None:
    noun, missing = Kind(entry["kind"]).noun, entry["value"] is None
    heading(f"{entry['key']} is missing" if missing else f"{entry['key']}={entry['value']}", first)
    rows = {
        "Kind": noun * (noun != "label"),
        "Owner": entry["owner"] * (entry["owner"] != "nobody"),
        "From": entry["origin"],
        "Raw text": "" if entry["raw"] is None else repr(entry["raw"]),
        "Why" if missing else "Note": entry["note"],
    }
    table((), [row for row in rows.items() if row[1]], 2, whole=1)


def _print_all(entries: list[dict[str, Any]]) -> None:
    def group(entry: dict[str, Any]) -> tuple[int, int]:
        owner = "nobody" if entry["value"] is None else entry["owner"]
        return _OWNERS.index(owner), list(Kind).index(entry["kind"])

    for index, ((owner, kind), some) in enumerate(groupby(sorted(entries, key=group), group)):
        whose = "that are missing" if _OWNERS[owner] == "nobody" else f"of {_OWNERS[owner]}"
        heading(f"{list(Kind)[kind].noun.capitalize()}s {whose}", first=not index)
        print_keys({e["key"]: (e["value"] or "", styled(_source(e), "dim")) for e in some})


def _source(entry: dict[str, Any]) -> str:
    raw = "" if entry["raw"] is None else f" ({entry['raw']!r})"
    feature, _, element = entry["origin"].partition(": ")
    # Where the key says which element it is, the feature is enough.
    origin = feature if element and entry["key"].endswith(element) else entry["origin"]
    return "; ".join(filter(None, (origin + raw, entry["note"])))
