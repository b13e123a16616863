"""Finding the nodes with conditions of ours whose agent has not been heard for a while.

A new leader starts every wait again, so that a restart turns no condition Unknown.
"""

import asyncio
import time
from collections.abc import Callable

from nodefacts_core.facts.report import Report
from nodefacts_master.reconcile.fleet import Fleet

_LONGEST_PAUSE = 5.0
# An agent speaks once in each round, so one that is connected may miss this many.
_MISSED_ROUNDS = 3


async def watch_for_silence(
    fleet: Fleet,
    is_connected: Callable[[str], bool],
    is_leading: Callable[[], bool],
    plan_again: Callable[[str], None],
) -> None:
    while True:
        await asyncio.sleep(min(fleet.policy_store.config.silence / 4, _LONGEST_PAUSE))
        if not is_leading():
            continue
        config, now = fleet.policy_store.config, time.monotonic()
        for name, node in fleet.nodes.items():
            state = fleet.state(name)
            is_quiet = bool(node.conditions) and not (
                is_connected(name) and _speaks(state.report, config.interval, now)
            )
            if is_quiet or state.quiet_since is not None:
                fleet.states[name] = state.quiet(is_quiet, config.silence, now)
                if fleet.states[name].is_silent != state.is_silent:
                    plan_again(name)


def _speaks(report: Report | None, interval: float, now: float) -> bool:
    return report is not None and (not interval or now - report.heard < _MISSED_ROUNDS * interval)
