"""Raw facts as tables."""

from collections import Counter

from nodefacts.render.terminal import heading, say, table
from nodefacts_core.facts.nodefeature import FeaturesJson


def print_facts(data: FeaturesJson, most: int | None) -> None:
    entries = sorted(
        (name, kind, body["elements"])
        for kind in data
        for name, body in data[kind].items()
        if body["elements"]
    )
    previous = None
    for name, kind, elements in entries:
        if name != previous:
            heading(name, first=previous is None)
        previous = name
        if kind == "flags":
            rows, limit = list(elements), most and most * 4
            say(" ".join(rows[:limit]), indent=2)
        elif kind == "attributes":
            rows, limit = list(elements.items()), most
            table((), rows[:limit], indent=2, whole=1)
        else:
            lines = Counter(
                " ".join(f"{k}={v}" for k, v in one["attributes"].items()) for one in elements
            )
            rows, limit = [(f"{n}x" if n > 1 else "-", line) for line, n in lines.items()], most
            table((), rows[:limit], indent=2, whole=1)
        if limit and len(rows) > limit:
            say(f"{len(rows) - limit:,} more; name {name} to see all", "dim", indent=2)
    if not entries:
        say("This machine has no such facts.")
