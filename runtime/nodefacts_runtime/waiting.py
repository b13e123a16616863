"""Waiting for something, but not for ever."""

import asyncio
from collections.abc import Awaitable


async def wait_at_most(event: Awaitable[object], seconds: float | None) -> bool:
    """Returns whether the event came in time. None waits without a limit."""
    try:
        async with asyncio.timeout(seconds):
            await event
    except TimeoutError:
        return False
    return True
