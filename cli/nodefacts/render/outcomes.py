"""The results of `test`: a line for each test, and a difference for each that fails."""

from nodefacts.render.terminal import heading, say
from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count
from nodefacts_core.reports.outcomes import Mismatch, ResultsView


def print_results(view: ResultsView) -> None:
    for index, (file, results) in enumerate(group_by(view["tests"], lambda t: t["file"]).items()):
        heading(file, first=not index)
        for result in results:
            if result["passed"]:
                say(f"ok    {result['name']}", "green", 2)
            else:
                say(f"FAIL  {result['name']}", "bold red", 2)
            for mismatch in result["differences"]:
                _print_mismatch(mismatch)
            for warning in result["warnings"]:
                say(f"warning: {warning}", "yellow", 8)
    total = count(len(view["tests"]), "test")
    heading(f"{total}: {view['passed']:,} passed, {view['failed']:,} failed.")


def _print_mismatch(mismatch: Mismatch) -> None:
    say(f"{mismatch['kind']} {mismatch['key']}", indent=8)
    say(f"- expected: {_shown(mismatch['expected'])}", "green", 10)
    say(f"+ got:      {_shown(mismatch['actual'])}", "red", 10)
    for why in mismatch["why"]:
        say(why, indent=10)


def _shown(value: str | None) -> str:
    return "(absent)" if value is None else value or '""'
