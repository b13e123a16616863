"""The odd nodes and the splits, for each node class."""

from nodefacts.render.terminal import heading, say, table
from nodefacts_core.base.text import count, some
from nodefacts_core.fleet.outliers import FEWEST_PEERS, OutliersView, Split


def print_outliers(view: OutliersView) -> None:
    for index, node_class in enumerate(view["makes"]):
        name = node_class["make"]
        heading(f"{name}: {count(node_class['nodes'], 'node')}", first=not index)
        rows = [
            (
                one["node"],
                one["trait"],
                f"{one['value']} (on {one['nodesWithValue']:,})",
                f"{one['usual']} (on {one['nodesWithUsual']:,})",
            )
            for one in view["outliers"]
            if one["make"] == name
        ]
        splits = [_split(split) for split in view["splits"] if split["make"] == name]
        table(("NODE", "DIFFERS IN", "HAS", "USUAL"), rows, 2, whole=2)
        for line in splits:
            say(line, indent=2)
        if not node_class["judged"]:
            say(f"No verdict: it takes {FEWEST_PEERS} nodes to tell the odd one out.", indent=2)
        elif not rows and not splits:
            say("All alike.", indent=2)
    if view["makes"]:
        say()
    odd = {one["node"] for one in view["outliers"]}
    total = sum(node_class["nodes"] for node_class in view["makes"])
    say(f"{count(len(odd), 'outlier')} among {count(total, 'node')}.")
    if unreported := view["unreported"]:
        say(f"Not compared, since they have not reported: {some(unreported)}.")


def _split(split: Split) -> str:
    usual, *others = split["values"]
    shares = [f"{usual['value']} on {usual['nodes']:,}"]
    shares += [f"{one['value']} on {one['nodes']:,} ({some(one['names'])})" for one in others]
    return f"Split in {split['trait']}: {'; '.join(shares[:6])}{'; ...' if len(shares) > 6 else ''}"
