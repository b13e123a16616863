"""The network as a tree, for a terminal and for Graphviz, and whether a job fits in it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

from nodefacts.render.labels import print_problems
from nodefacts.render.terminal import Cell, heading, is_narrow, print_warnings, say, styled, table
from nodefacts_core.base.text import by_number, count, some
from nodefacts_core.placement.messages import UNLABELLED
from nodefacts_core.reports.fabric import FabricView
from nodefacts_core.reports.fit import DomainView, FitView
from nodefacts_core.reports.network import DomainTree, NetworkView
from nodefacts_core.topology.cabling import CHECK_THE_CABLE

_UNLABELLED = "(no label)"
_MOST_DOMAINS = 10

# The cabling faults of each node.
_Faults = Mapping[str, Sequence[str]]


def print_tree(view: FabricView | NetworkView) -> None:
    tree = _in_reading_order(view["tree"])
    middle = "FREE GPUS" if "gpus" in tree else "SWITCHES"
    rows = _rows(tree, "", "", _only_names if "leafGroups" in view else _with_causes)
    table(("DOMAIN", "NODES", middle, "MEMBERS"), rows, whole=3)
    say()
    if "leafGroups" in view:
        _print_fabric(cast(FabricView, view))
    elif layers := view["layers"]:
        table((), [(layer.name, ", ".join(layer.keys)) for layer in layers], whole=1)
    else:
        say(
            "No Node has a topology label. See docs/topology.md, or name your own label keys with "
            "--keys."
        )


def _in_reading_order(domain: DomainTree) -> DomainTree:
    """Sorts the names by their numbers, so that n2 comes before n10. "(no label)" stays last."""
    children = sorted(domain["children"], key=lambda one: (not one["name"], by_number(one["name"])))
    ordered = domain.copy()
    ordered["children"] = list(map(_in_reading_order, children))
    ordered["nodes"] = sorted(domain["nodes"], key=by_number)
    if faults := domain.get("faults"):
        ordered["faults"] = {node: faults[node] for node in sorted(faults, key=by_number)}
    return ordered


def _print_fabric(view: FabricView) -> None:
    switches = f"{view['switches']:,} switches in {count(view['tiers'], 'tier')}"
    say(f"{switches}; {count(len(view['leafGroups']), 'leaf group')}.")
    if unnamed := view["unnamedAdapters"]:
        say(
            f"The dump names no host for {count(unnamed, 'adapter')}, so some host may seem to "
            "lack a rail. In a cluster, adapters are matched by their GUID."
        )
    print_problems(view["problems"])


def _only_names(faults: _Faults) -> Iterator[str]:
    """A file's faults are listed in full below its tree."""
    if faults:
        yield f"{some(list(faults), 6)}: see the problems below"


def _with_causes(faults: _Faults) -> Iterator[str]:
    for node, found in faults.items():
        yield f"{node}: {'; '.join(fault.removesuffix(CHECK_THE_CABLE) for fault in found)}"


def _rows(
    domain: DomainTree, branch: str, indent: str, marks: Callable[[_Faults], Iterator[str]]
) -> Iterator[tuple[Cell, ...]]:
    members = some(domain["nodes"], 1 if is_narrow() else len(domain["nodes"]))
    middle = _free(domain) or str(len(domain.get("switches", ())) or "")
    yield (
        branch + (domain["name"] or _UNLABELLED),
        f"{domain['nodeCount']:,}",
        middle,
        styled(members, "dim"),
    )
    for mark in marks(domain.get("faults", {})):
        yield indent + ("|" if domain["children"] else ""), "", "", styled(f"! {mark}", "red")
    for child in domain["children"]:
        last = child is domain["children"][-1]
        yield from _rows(
            child, indent + ("`- " if last else "|- "), indent + ("   " if last else "|  "), marks
        )


def _free(domain: DomainTree) -> str:
    if "gpus" not in domain:
        return ""
    free = "?" if domain["freeGpus"] is None else f"{domain['freeGpus']:,}"
    return f"{free} of {domain['gpus']:,}"


def as_dot(tree: DomainTree) -> str:
    lines = ["graph network {", "  rankdir=LR", "  node [shape=box]"]

    def add(text: str, parent: str, style: str = "") -> str:
        name = f"n{len(lines)}"
        lines.append(f"  {name} [label={json.dumps(text)}{style}]")
        if parent:
            lines.append(f"  {parent} -- {name}")
        return name

    def walk(domain: DomainTree, parent: str) -> None:
        free = f"\n{_free(domain)} GPUs free" if "gpus" in domain else ""
        name = add(
            f"{domain['name'] or _UNLABELLED}\n{count(domain['nodeCount'], 'node')}{free}", parent
        )
        for child in domain["children"]:
            walk(child, name)
        faults = domain.get("faults", {})
        if sound := [node for node in domain["nodes"] if node not in faults]:
            add("\n".join(sound), name, " shape=plaintext")
        for node, found in faults.items():
            add("\n".join([node, *found]), name, " color=red fontcolor=red")

    walk(_in_reading_order(tree), "")
    return "\n".join([*lines, "}"])


def print_fit(view: FitView) -> None:
    pods = count(view["pods"], "pod")
    if view["fits"]:
        heading(f"{view['workload']} fits: {pods} in {_domain(view['domain'])}.", first=True)
        say(some(list(dict.fromkeys(view["nodes"])), 8), "green", 2)
    elif view.get("incomplete"):
        heading(f"{view['workload']} would not start: {view['message']}.", first=True)
    else:
        heading(f"{view['workload']} does not fit: no domain has room for {pods}.", first=True)
        rows = [
            (one["path"].replace(UNLABELLED, _UNLABELLED), f"{one['freeSlots']:,}")
            for one in view["domains"][:_MOST_DOMAINS]
        ]
        table(("DOMAIN", "FREE SLOTS"), rows, 2)
        if view["unavailable"]:
            heading("Nodes without room")
            causes = [(f"{n:,}", cause) for cause, n in view["unavailable"].items()]
            table((), causes[:_MOST_DOMAINS], 2)
        heading(
            "What would work" if view["fixes"] else "No smaller gang or looser strategy would fit."
        )
        fixes = [
            ("-", f"{fix['change']}: it then fits in {_domain(fix['domain'])}")
            for fix in view["fixes"]
        ]
        table((), fixes, 2, whole=1)
    print_warnings("Look out", view["warnings"])


def _domain(domain: DomainView) -> str:
    return f"{domain['name']} ({domain['layer']})" if domain["name"] else domain["layer"]
