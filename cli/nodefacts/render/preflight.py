"""What a takeover would change: the dangers in full, the rest in brief, and the next step."""

import logging
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import click
import yaml

from nodefacts.render.terminal import heading, print_warnings, say, show
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.maintenance.dry_run import Fate
from nodefacts_core.maintenance.takeover import STOP_NFD
from nodefacts_core.node.outputs import Kind
from nodefacts_core.reports.carry_over import CarryOver
from nodefacts_core.reports.preflight import KeyAtStake, PreflightView

log = logging.getLogger(__name__)

_VERBS = {
    Fate.REMOVE: "would be removed",
    Fate.CHANGE: "would change",
    Fate.UNMADE: "is not produced by nodefacts",
    Fate.ADD: "would be added",
}
_MOST_VALUES = 3
_APPLY = (
    "nodefacts preflight --values > carried.yaml; then helm upgrade --reuse-values -f carried.yaml"
)


def print_preflight(view: PreflightView) -> None:
    dangers = [one for one in view["keys"] if one.is_danger]
    rest = [one for one in view["keys"] if not one.is_danger and not _is_new_label(one)]
    added = {one.key for one in view["keys"] if not one.is_danger and _is_new_label(one)}
    heading(f"NFD lists keys on {view['nodesOfNfd']:,} of {count(view['nodes'], 'node')}.", True)
    _print_keys("Dangers", dangers, "red")
    _print_keys("Differences that nothing selects on", rest, "yellow")
    if added:
        heading("New labels")
        say(", ".join(sorted(map(unprefixed, added))), indent=2)
    if any(one.carried for one in view["keys"]):
        heading("Helm values that carry the present configuration over")
        for place in view["found"]:
            say(f"# From {place}", "dim")
        click.echo(_as_yaml(view["values"]), nl=False)
        say(f"# To apply: {_APPLY}", "dim")
    notes = list(view["warnings"])
    if view["unreported"]:
        notes.append(f"Nothing is known of {some(view['unreported'])}: no agent has reported.")
    if view["nodesOfNfd"] and not view["dryRun"]:
        notes.append(
            "The nodefacts master is not in a dry run, so it writes as soon as `adopt` has run."
        )
    print_warnings("Look out", notes)
    heading(verdict(view))


def verdict(view: PreflightView) -> str:
    if dangers := {one.key for one in view["keys"] if one.is_danger}:
        return (
            f"Do not adopt yet: `nodefacts preflight` finds {count(len(dangers), 'key')} in danger."
        )
    if view["unreported"]:
        return f"Do not adopt yet: {count(len(view['unreported']), 'node')} without a report."
    if nodes := view["nodesOfInstances"]:
        return (
            f"Do not adopt yet: on {some(nodes)}, NFD lists keys under an -instance name, which "
            "`adopt` does not read. Run nfd-master without that flag first."
        )
    if not view["nodesOfNfd"]:
        return "Preflight is clean, and nothing is left to adopt."
    return f"Preflight is clean. {STOP_NFD} Then run `nodefacts adopt`."


def print_values(carried: CarryOver, output: str) -> None:
    for warning in carried.warnings:
        log.warning("%s", warning)
    if not carried.values():
        log.warning("no configuration of NFD or of the device plugin was found in the cluster")
    show(output, carried.values(), lambda: click.echo(_as_yaml(carried.values()), nl=False))


def _is_new_label(one: KeyAtStake) -> bool:
    return one.fate is Fate.ADD and one.kind is Kind.LABEL


def _print_keys(title: str, keys: Sequence[KeyAtStake], colour: str) -> None:
    if keys:
        heading(title)
    for (fate, kind, key), of_one_key in groupby(keys, lambda one: (one.fate, one.kind, one.key)):
        values = list(of_one_key)
        noun = "" if kind is Kind.LABEL else f"{kind.noun} "
        say(f"{noun}{key} {_VERBS[fate]}", colour, 2)
        for one in values[:_MOST_VALUES]:
            shown = " -> ".join(text for text in (one.before, one.after) if text)
            say(f"{shown} on {some(one.nodes)}".strip(), indent=4)
        if len(values) > _MOST_VALUES:
            say(f"and {count(len(values) - _MOST_VALUES, 'more value')}; -o json has all", "dim", 4)
        for line in dict.fromkeys(text for one in values[:_MOST_VALUES] for text in _details(one)):
            say(line, "dim", 4)


def _details(one: KeyAtStake) -> list[str]:
    lines = [f"Why: {one.why}"] if one.why else []
    if one.workloads:
        lines.append(f"Used by: {some(one.workloads, 8)}")
    elif one.protected:
        lines.append(f"Danger: {one.protected}")
    if one.held:
        lines.append(
            "After `adopt`, the brake would hold this change until you run `nodefacts approve`"
        )
    if one.carried:
        lines.append(f"Fix: the Helm values below ({one.mend or 'all of them'})")
    elif one.mend:
        lines.append(f"Fix: {one.mend}")
    return lines


class _HelmDumper(yaml.SafeDumper):
    """Writes a file's text as a block, as people keep it in their values."""


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    if "\n" in text:
        style = "|"
    elif len(text) < 2 or not text[0].isalpha():
        # Helm takes more for numbers and booleans than PyYAML does, such as 0108 and y.
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_HelmDumper.add_representer(str, _text)


def _as_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_HelmDumper, sort_keys=False)
