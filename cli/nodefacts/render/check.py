"""Findings, grouped so that one fault on a thousand nodes is a few lines."""

from collections.abc import Sequence
from itertools import groupby

from nodefacts.render.terminal import heading, is_narrow, say
from nodefacts_core.base.text import count, some
from nodefacts_core.reports.check import ERROR, CheckFinding, count_errors

_MOST = 10


def print_findings(findings: Sequence[CheckFinding], nodes: int) -> None:
    for (severity, code, remedy), same in groupby(
        findings, lambda f: (f.severity, f.code, f.remedy)
    ):
        by_message: dict[str, list[str]] = {}
        for finding in same:
            by_message.setdefault(finding.message, []).append(finding.node)
        say(f"{severity}: {code}", "bold red" if severity == ERROR else "bold yellow")
        most = _MOST if is_narrow() else len(findings)
        for message, names in list(by_message.items())[:most]:
            say(f"{some(names, 3 if is_narrow() else most)}: {message}", indent=2)
        if len(by_message) > most:
            say(f"{len(by_message) - most:,} more; -o json has all.", indent=2)
        say(remedy, "dim", 2)
        say()
    errors = count_errors(findings)
    result = f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}"
    heading(f"Checked {count(nodes, 'node')}: {result if findings else 'no findings'}.", first=True)
