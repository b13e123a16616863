"""Findings, grouped so that one fault on a thousand nodes is a few lines."""

from itertools import groupby

from nodefacts.render.terminal import heading, is_narrow, say
from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.base.text import count, some
from nodefacts_core.reports.check import ERROR, CheckView

_MOST = 10


def print_findings(view: CheckView) -> None:
    findings, nodes = view["findings"], view["nodes"]
    for (severity, code, remedy), same in groupby(
        findings, lambda f: (f.severity, f.code, f.remedy)
    ):
        by_message = lists_by_key((finding.message, finding.node) for finding in same)
        say(f"{severity}: {code}", "bold red" if severity == ERROR else "bold yellow")
        most = _MOST if is_narrow() else len(findings)
        for message, names in list(by_message.items())[:most]:
            say(f"{some(names, 3 if is_narrow() else most)}: {message}", indent=2)
        if len(by_message) > most:
            say(f"{len(by_message) - most:,} more; -o json has all.", indent=2)
        say(remedy, "dim", 2)
        say()
    result = f"{count(view['errors'], 'error')}, {count(view['warnings'], 'warning')}"
    heading(f"Checked {count(nodes, 'node')}: {result if findings else 'no findings'}.", first=True)
