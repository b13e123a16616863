"""The agent, put together."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from nodefacts_agent.daemon.channel import Credentials
from nodefacts_agent.daemon.discovery import Discovery
from nodefacts_agent.daemon.http import serve_health
from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.triggers import device_events, driver_events, file_events
from nodefacts_agent.daemon.uplink import Uplink
from nodefacts_agent.jobs.kubelet import kubelet_roots
from nodefacts_agent.numa.options import NumaOptions
from nodefacts_agent.reading.scanner import Machine


async def run_agent(
    machine: Machine,
    masters: Sequence[str],
    credentials: Credentials | None,
    http: tuple[str, int] | None,
    lldp: Sequence[str] | None,
    master_ip: str,
    kubelet_root: str,
    numa: NumaOptions | None,
    on_ready: Callable[[], None],
) -> None:
    """`lldp` holds patterns of interfaces to listen on: none for the usual ones, None for off."""
    outbox = Outbox(reports_numa=numa is not None)
    discovery = Discovery(machine, outbox, kubelet_root)
    uplink = Uplink(masters, machine.name, outbox, discovery, credentials, master_ip, on_ready)
    async with AsyncExitStack() as stack:
        if http:
            stack.callback((await serve_health(http, lambda: uplink.is_well)).close)
        stack.enter_context(device_events(machine, discovery.wake, discovery.driver_is_leaving))
        stack.enter_context(file_events(machine, discovery.wake))
        stack.enter_context(driver_events(machine, discovery.wake, discovery.driver_is_leaving))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        if lldp is not None:
            from nodefacts_agent.lldp.listener import listen

            tasks.create_task(listen(machine, lldp, discovery))
        if numa:
            # Imported here, since its YAML parser would cost every other agent memory.
            from nodefacts_agent.numa.follower import NumaFollower

            follower = NumaFollower(machine, numa, kubelet_roots(kubelet_root), outbox.publish_numa)
            tasks.create_task(follower.run())
        tasks.create_task(discovery.run())
        tasks.create_task(uplink.run())
