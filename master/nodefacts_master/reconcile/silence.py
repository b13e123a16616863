"""Finding the nodes that show a verdict, and that nobody has looked at for a while.

Only the time in which this master could have been told counts. So a new leader starts every wait
again, and neither a failover nor an outage of the API server turns a node `unknown`.
"""

import asyncio
import time
from collections.abc import Callable

from nodefacts_core.reconcile.silence import has_verdict, is_looked_at, was_silent
from nodefacts_master.reconcile.fleet import Fleet

_LONGEST_PAUSE = 5.0


async def watch_for_silence(
    fleet: Fleet,
    is_connected: Callable[[str], bool],
    can_be_told: Callable[[], bool],
    plan_again: Callable[[str], None],
) -> None:
    last_check = time.monotonic()
    while True:
        # The pause is what counts, and not the time that has passed: this process may be frozen.
        pause = min(fleet.policy_store.config.silence / 4, _LONGEST_PAUSE)
        await asyncio.sleep(pause)
        if not can_be_told():
            continue
        config, now = fleet.policy_store.config, time.monotonic()
        # An agent that has lost its stream waits for its turn, which is no silence.
        away = config.silence + fleet.pace.allowance
        for name, node in fleet.nodes.items():
            state = fleet.state(name)
            is_seen = is_connected(name) and is_looked_at(
                node, state.report, config.interval, now, last_check
            )
            if state.report is None and state.quiet_for is None and was_silent(node):
                fleet.states[name] = state._replace(quiet_for=away, is_silent=True)
            elif not is_seen and has_verdict(node):
                patience = config.silence if is_connected(name) and state.report else away
                fleet.states[name] = state.quiet(pause, patience)
            elif state.quiet_for is not None:
                fleet.states[name] = state.looked_at()
            if fleet.state(name).is_silent != state.is_silent:
                plan_again(name)
        last_check = now
