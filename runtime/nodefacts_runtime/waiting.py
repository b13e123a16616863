"""Waiting for something for a limited time, and working on a few things at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def wait_at_most(event: Awaitable[object], seconds: float | None) -> bool:
    """Returns whether the event came in time. None waits without a limit."""
    try:
        async with asyncio.timeout(seconds):
            await event
    except TimeoutError:
        return False
    return True


async def in_turns(items: Iterable[T], at_a_time: int = 100) -> AsyncIterator[T]:
    """Lets other tasks run now and then, so that a pass over all nodes delays no fault."""
    for number, item in enumerate(list(items), 1):
        yield item
        if number % at_a_time == 0:
            await asyncio.sleep(0)


async def in_parallel(
    items: Iterable[T], work: Callable[[T], Awaitable[R]], width: int = 16
) -> list[R]:
    """All work has ended when this returns or raises, so that no request can land later."""
    slots = asyncio.Semaphore(width)

    async def limited(item: T) -> R:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(limited(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
