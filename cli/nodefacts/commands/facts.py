import logging
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.options import option

log = logging.getLogger(__name__)

# A table is for a first look. A kernel config alone has thousands of entries.
_MOST = 12


@click.command()
@click.argument("features", nargs=-1)
@options.hardware
@option("--node-name", default="", help="The value of the feature system.name.")
@options.config
@options.output
def facts(
    features: tuple[str, ...],
    node_name: str,
    config: tuple[Path, ...],
    output: str,
    **hardware: Any,
) -> None:
    """Print the raw facts of a machine, which rules can match.

    Name FEATURES, such as pci.device or gpu, to see those alone and in full.
    JSON and YAML have the shape of a NodeFeature's spec.features.
    """
    from nodefacts.hardware import open_machine
    from nodefacts.offline import load_policy
    from nodefacts.printing import show
    from nodefacts.running import run
    from nodefacts_agent.machine import Scanner
    from nodefacts_core.nodefeature import features_json, reading_problems

    settings = load_policy(config, None, ()).settings({})
    found = run(Scanner(open_machine(node_name, **hardware)).read_everything(settings))
    for problem in reading_problems(found):
        log.warning("%s", problem)
    data = _only(features_json(found), features)
    show(output, data, lambda: _print(data, None if features else _MOST))


def _only(data: dict[str, Any], wanted: tuple[str, ...]) -> dict[str, Any]:
    from nodefacts_core.catalog import FEATURES, SOURCES, source_of
    from nodefacts_core.errors import BadInput, did_you_mean

    known = {*FEATURES, *SOURCES}.union(*data.values())
    for name in wanted:
        if name not in known:
            raise BadInput(f"there is no feature {name!r}{did_you_mean(name, known)}")
    return {
        kind: {n: body for n, body in named.items() if not wanted or {n, source_of(n)} & {*wanted}}
        for kind, named in data.items()
    }


def _print(data: dict[str, Any], most: int | None) -> None:
    from collections import Counter

    from nodefacts.printing import heading, say, table

    entries = sorted(
        (name, kind, body["elements"])
        for kind in data
        for name, body in data[kind].items()
        if body["elements"]
    )
    for index, (name, kind, elements) in enumerate(entries):
        if not index or name != entries[index - 1][0]:
            heading(name, first=not index)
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
            say(f"{len(rows) - limit:,} more: nodefacts facts {name}", "dim", indent=2)
    if not entries:
        say("This machine has no such facts.")
