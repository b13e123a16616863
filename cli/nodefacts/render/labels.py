"""A node's labels and other outputs, with their origins, its rules and its problems."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from nodefacts.render.health import unchecked_lines
from nodefacts.render.terminal import Cell, heading, is_narrow, print_warnings, say, styled, table
from nodefacts_core.base.errors import Problem
from nodefacts_core.reports.labels import LabelsView, RuleVerdict

_COLOURS = {"matched": "green", "no match": "", "unknown": "yellow", "failed": "red"}
_MEMBERSHIP = {
    True: "belongs",
    False: "does not belong",
    None: "cannot be told; --explain says why",
}


def print_keys(rows: Mapping[str, Sequence[Cell]]) -> None:
    """On a terminal each namespace is said once, which leaves room for the rest."""
    if not is_narrow():
        table((), [(key, *rest) for key, rest in sorted(rows.items())], 2)
        return
    for namespace, keys in groupby(sorted(rows), lambda key: key.rpartition("/")[0]):
        if namespace:
            say(f"{namespace}/", "cyan", 2)
        table((), [(key.rpartition("/")[2], *rows[key]) for key in keys], 4, whole=1)


def print_labels(view: LabelsView) -> None:
    taints = {f"{t['key']}:{t['effect']}": t.get("value", "") for t in view["taints"]}
    for kind, title, pairs in (
        ("labels", "Labels", view["labels"]),
        ("annotations", "Annotations", view["annotations"]),
        ("extendedResources", "Extended resources", view["extendedResources"]),
        ("taints", "Taints", taints),
    ):
        if pairs or kind == "labels":
            heading(f"{title} ({len(pairs)})", first=kind == "labels")
            origins = view.get("origins", {}).get(kind)
            print_keys(
                {k: (v, styled(origins[k], "dim")) if origins else (v,) for k, v in pairs.items()}
            )
    if groups := view.get("groups"):
        heading("Groups")
        table((), [(one["group"], _MEMBERSHIP[one["member"]]) for one in groups], 2, whole=1)
    print_rules(view.get("rules", ()))
    print_problems(view["problems"])
    if unchecked := view.get("unchecked"):
        heading("Not recorded")
        for line in unchecked_lines(unchecked):
            say(line, indent=2)


def print_rules(rules: Sequence[RuleVerdict]) -> None:
    if rules:
        heading("Rules")
    for rule in rules:
        verdict = styled(rule["verdict"].ljust(8), _COLOURS[rule["verdict"]])
        table(
            (), [(verdict, f"{rule['rule']}{': ' if rule['why'] else ''}{rule['why']}")], 2, whole=1
        )


def print_problems(problems: Sequence[Problem]) -> None:
    print_warnings(f"Problems ({len(problems)})", list(map(str, problems)))
