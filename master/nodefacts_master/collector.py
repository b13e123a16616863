"""Keeping the full runs of Python's garbage collector out of the master's busy moments.

Such a run stops the master for about a second at 10,000 nodes. Python would start one whenever many
objects have been made, which is just when a handover or a relabel is under way.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable

_NEVER = 2**31 - 1
_LOOK_AGAIN = 5
# A run is due once the number of objects has grown by this factor since the last.
_GROWTH = 1.1
# A master that is never idle gets its run after so many seconds all the same.
_LONGEST_WAIT = 600


async def collect_when_idle(is_idle: Callable[[], bool]) -> None:
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    fewest, not_due_at = sys.getallocatedblocks(), time.monotonic()
    while True:
        await asyncio.sleep(_LOOK_AGAIN)
        fewest = min(fewest, blocks := sys.getallocatedblocks())
        if blocks <= _GROWTH * fewest:
            not_due_at = time.monotonic()
        elif is_idle() or time.monotonic() > not_due_at + _LONGEST_WAIT:
            gc.collect()
            fewest = sys.getallocatedblocks()
