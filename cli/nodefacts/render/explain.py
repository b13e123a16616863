"""A node's keys by owner, or one key in full."""

from nodefacts.render.labels import print_keys, print_problems, print_rules
from nodefacts.render.terminal import heading, say, styled, table
from nodefacts_core.node.outputs import Kind
from nodefacts_core.reports.explain import Explanation, KeyLine

_OWNERS = ("nodefacts", "NFD", "GPU Operator", "Kubernetes", "someone else", "nobody")


def print_explanation(view: Explanation, one_key: bool) -> None:
    entries = view["entries"]
    if one_key:
        for index, entry in enumerate(entries):
            _print_entry(entry, first=not index)
    else:
        _print_all(entries)
        print_rules(view["rules"])
        print_problems(view["problems"])
    if view["note"] and not (one_key and any(view["note"] in entry.note for entry in entries)):
        say()
        say(f"Note: {view['note']}.", "yellow")


def _print_entry(entry: KeyLine, first: bool) -> None:
    is_missing = entry.value is None
    heading(f"{entry.key} is missing" if is_missing else f"{entry.key}={entry.value}", first)
    rows = []
    if entry.kind is not Kind.LABEL:
        rows.append(("Kind", entry.kind.noun))
    if entry.owner != "nobody":
        rows.append(("Owner", entry.owner))
    if entry.origin:
        rows.append(("From", entry.origin))
    if entry.raw is not None:
        rows.append(("Raw text", repr(entry.raw)))
    if entry.note:
        rows.append(("Why" if is_missing else "Note", entry.note))
    table((), rows, 2, whole=1)


def _print_all(entries: list[KeyLine]) -> None:
    groups: dict[tuple[str, Kind], list[KeyLine]] = {
        (owner, kind): [] for owner in _OWNERS for kind in Kind
    }
    for entry in entries:
        groups["nobody" if entry.value is None else entry.owner, entry.kind].append(entry)
    for index, (owner, kind) in enumerate(group for group in groups if groups[group]):
        whose = "that are missing" if owner == "nobody" else f"of {owner}"
        heading(f"{kind.noun.capitalize()}s {whose}", first=not index)
        print_keys(
            {one.key: (one.value or "", styled(_source(one), "dim")) for one in groups[owner, kind]}
        )


def _source(entry: KeyLine) -> str:
    origin = entry.origin
    # To save room, the origin does not repeat the end of the key: `cpu.cpuid: AVX` is `cpu.cpuid`.
    for start in range(len(entry.key)):
        origin = origin.removesuffix(f": {entry.key[start:]}")
    if entry.raw is not None:
        origin += f" ({entry.raw!r})"
    return "; ".join(filter(None, (origin, entry.note)))
