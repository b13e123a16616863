"""Running a command's coroutine until it ends or a signal asks it to."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from nodefacts_core.base.errors import Failure

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup(Failure)
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error or group from None


def serve(work: Coroutine[Any, Any, None]) -> None:
    """Run a daemon's work, which SIGTERM or Ctrl-C ends without an error."""

    async def until_signalled() -> None:
        task = asyncio.ensure_future(work)

        def stop() -> None:
            # A second signal must not cut short the clean-up that the first began.
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    run(until_signalled())
