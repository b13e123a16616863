"""Following the kernel log, woken by each new record."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

from nodefacts_agent.daemon.descriptors import on_readable
from nodefacts_agent.daemon.folders import folder_events
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.signals.kernel_log import PATH, KernelLog

# Between two looks at the log. A flood is then read in large pieces, and makes few reports.
_PAUSE = 0.05


async def follow_log(machine: Machine, log: KernelLog, on_read: Callable[[], None]) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    with ExitStack() as stack:
        stack.callback(log.close)
        if not machine.live:
            folder, _, _ = PATH.rpartition("/")
            stack.enter_context(
                folder_events(machine, lambda _: [folder], lambda _: woken.set(), each_write=True)
            )
        while True:
            woken.clear()
            reported_at = loop.time()
            while log.read_some():
                if loop.time() - reported_at > 4 * _PAUSE:
                    on_read()
                    reported_at = loop.time()
                await asyncio.sleep(0)
            on_read()
            await asyncio.sleep(_PAUSE)
            if (descriptor := log.descriptor) is None:
                await woken.wait()
            else:
                with on_readable(woken.set, descriptor):
                    await woken.wait()
