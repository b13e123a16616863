"""Ending the brake's holds of faults once too few nodes are left in them.

Nothing happens to a held node when the others recover, so it would get no step of its own.
"""

import asyncio
from collections.abc import Callable

from nodefacts_master.reconcile.planner import Planner

_LOOK_AGAIN = 1.0


async def end_small_holds(planner: Planner, plan_again: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(_LOOK_AGAIN)
        if not planner.fleet.brake.holding:
            continue
        cluster = planner.view()
        for name, loss in cluster.holds_by_health():
            if not cluster.is_count_complete:
                planner.readings.count_wanted.set()
            elif cluster.has_hold_ended(name, loss):
                for holder in cluster.brake.holding[loss.key]:
                    plan_again(holder)
