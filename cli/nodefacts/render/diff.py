"""What a policy would change, a change at a time."""

from itertools import groupby

from nodefacts.render.terminal import heading, is_narrow, print_warnings, say, styled, table
from nodefacts_core.base.text import count, some, written_duration
from nodefacts_core.gate.forecast import Forecast
from nodefacts_core.node.outputs import Kind
from nodefacts_core.reports.diff import Change, DiffView

_SIGNS = {"remove": ("-", "red"), "change": ("~", "yellow"), "add": ("+", "green")}
_MOST_VALUES = 5


def print_diff(view: DiffView) -> None:
    changes = view["changes"]
    for _, of_one_key in groupby(changes, lambda change: (change.action, change.kind, change.key)):
        values = list(of_one_key)
        most = _MOST_VALUES if is_narrow() else len(values)
        for change in values[:most]:
            _print_change(change)
        if len(values) > most:
            say(f"and {count(len(values) - most, 'more value')} of this key", "dim", 4)
    if workloads := view.get("workloads"):
        heading("Workloads that select on these labels")
        rows = [
            (
                f"{w['namespace']}/{w['workload']}",
                styled(
                    f"matches {count(w['nodesBefore'], 'node')} now, and would match "
                    f"{w['nodesAfter']:,}",
                    "" if w["nodesAfter"] else "red",
                ),
                ", ".join(key.rpartition("/")[2] for key in w["keys"]),
            )
            for w in workloads
        ]
        table((), rows, 2, whole=2)
    notes = [*view["warnings"]]
    notes += [f"{some(p['nodes'])}: {p['subject']}: {p['message']}" for p in view["problems"][:20]]
    notes += _at_the_gate(view.get("gate", []), view["mayBeHeld"])
    if silent := view["unreported"]:
        notes.append(
            f"These nodes are not compared, since their agents have not reported: {some(silent)}."
        )
    print_warnings("Look out", notes, first=not changes)
    touched = len({name for change in changes for name in change.nodes})
    share = f"{touched:,} of {count(view['nodes'], 'node')} would change"
    heading(f"{share}. Nothing was written.", first=not (changes or notes))


def _at_the_gate(losses: list[Forecast], weighed: list[str]) -> list[str]:
    """`weighed` names the keys that the brake looks at, which are none if it is off."""
    notes = []
    for loss in losses:
        where = f"the change of {loss.key} on {count(loss.nodes, 'node')}"
        why = f" ({loss.protected_by})" if loss.protected_by else ""
        if loss.held:
            notes.append(f"The brake would hold {where} until you run `nodefacts approve`{why}.")
        elif loss.key in weighed:
            notes.append(
                f"The brake would not hold {where}, since that many nodes are within the brake's "
                f"limits{why}."
            )
        elif loss.protected_by:
            notes.append(f"The brake is off, so it would not hold {where}{why}.")
    if seconds := max((loss.wait_seconds for loss in losses), default=0):
        notes.append(
            f"The master would wait {written_duration(seconds)} before it writes a loss "
            "(brake.settle)."
        )
    return notes


def _print_change(change: Change) -> None:
    sign, colour = _SIGNS[change.action]
    noun = "" if change.kind is Kind.LABEL else f"{change.kind.noun} "
    value = " -> ".join(text for text in (change.before, change.after) if text is not None)
    say(f"{sign} {noun}{change.key}={value}", colour)
    say(some(change.nodes, 4), "dim", 4)
