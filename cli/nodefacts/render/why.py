"""Which nodes match, what stops the others, and the traps."""

from collections.abc import Sequence

from nodefacts.render.terminal import heading, print_warnings, say
from nodefacts_core.base.text import count, some
from nodefacts_core.reports.why import SkippedObject, WhyView

_MOST_REASONS = 10


def print_why(views: Sequence[WhyView], skipped: Sequence[SkippedObject]) -> None:
    for index, view in enumerate(views):
        matching, stopped = view["matching"], view["stopped"]
        runs = f" It is on {view['runsOn']}." if view["runsOn"] else ""
        share = f"{len(matching):,} of {count(view['nodes'], 'node')}"
        part = f" ({view['part']})" if view.get("part") else ""
        heading(f"{view['workload']}{part} matches {share}.{runs}", first=not index)
        if matching:
            say(some(matching, 6), "green", 2)
        if stopped:
            heading("Stopped by")
        for group in stopped[:_MOST_REASONS]:
            say(group["reason"], indent=2)
            say(some(group["nodes"], 4), "dim", 4)
        if len(stopped) > _MOST_REASONS:
            say(f"{len(stopped) - _MOST_REASONS:,} more; -o json has all.", indent=2)
        print_warnings("Look out", [trap.message for trap in view["traps"]])
        if matching and not view["runsOn"]:
            say()
            say(f"Not weighed: {', '.join(['free room', *view['notEvaluated']])}.", "dim")
    if podless := [one["object"] for one in skipped if not one["mayMakePods"]]:
        say()
        say(f"Skipped, since they make no pods: {some(podless, 6)}.", "dim")
