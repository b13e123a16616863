"""Requests that a replica may make only while it leads."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from nodefacts_runtime.kube.cluster import ApiError

T = TypeVar("T")


class Term:
    def __init__(self, role: str, time_to_write: Callable[[], float]) -> None:
        self._role, self._time_to_write = role, time_to_write
        self._under_way: set[asyncio.Timeout] = set()

    async def write(self, request: Callable[[], Awaitable[T]]) -> T:
        """Raises ApiError if the term is over, or ends before the answer has come."""
        if self._time_to_write() > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as patience:
                    self._under_way.add(patience)
                    try:
                        return await request()
                    finally:
                        self._under_way.remove(patience)
        raise ApiError(0, f"this {self._role}'s lease has run out")

    def end(self) -> None:
        """Writes are given up now, and not at a time set in advance, since renewals put it off."""
        for patience in self._under_way:
            if not patience.expired():
                patience.reschedule(0)
