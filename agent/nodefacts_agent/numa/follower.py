"""Keeping the NUMA report current: when a pod starts or ends, and on a slow poll."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from nodefacts_agent.daemon.folders import folder_events
from nodefacts_agent.jobs.kubelet import find_socket
from nodefacts_agent.numa.allocations import read_allocations
from nodefacts_agent.numa.kubelet_files import read_topology_manager
from nodefacts_agent.numa.options import NumaOptions
from nodefacts_agent.numa.sysfs import read_numa_nodes
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.base.errors import BadInput
from nodefacts_core.numa.fingerprint import fingerprint_of
from nodefacts_core.numa.report import NumaReport, TopologyManager
from nodefacts_core.numa.zones import zones_of
from nodefacts_proto.numa import encode_numa
from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# The kubelet writes several files for one pod, and a reading between them would show the pod with
# part of its resources. So a reading waits until the files have been quiet, but not for ever.
_QUIET, _LONGEST_WAIT = 0.05, 0.5
# The wait after a failure starts here and doubles, up to the interval.
_FIRST_RETRY = 0.5
# These folders of the kubelet hold its CPU and memory state, its devices' state, and its pods.
_WATCHED = ("", "/device-plugins", "/pods")


class NumaFollower:
    def __init__(
        self,
        machine: Machine,
        options: NumaOptions,
        kubelet_roots: Sequence[str],
        publish: Callable[[pb.Numa], None],
    ) -> None:
        self._machine, self._options, self._publish = machine, options, publish
        self._roots = kubelet_roots
        self._manager: TopologyManager | None = None
        self._manager_read_at = 0.0

    async def run(self) -> None:
        woken, published, retry = asyncio.Event(), NumaReport(), _FIRST_RETRY
        folders = [root.strip("/") + folder for root in self._roots for folder in _WATCHED]
        with folder_events(self._machine, lambda _: folders, lambda _: woken.set()):
            while True:
                woken.clear()
                report = await self._read()
                if report != published:
                    _log_change(published, report)
                    self._publish(encode_numa(report))
                    published = report
                if report.problem:
                    pause = min(retry, self._options.interval)
                    retry = 2 * pause
                else:
                    pause, retry = self._options.interval, _FIRST_RETRY
                await wait_at_most(woken.wait(), pause)
                await wait_at_most(_until_quiet(woken), _LONGEST_WAIT)

    async def _read(self) -> NumaReport:
        try:
            host = self._machine.host()
            found = await read_allocations(find_socket(host, self._roots))
            nodes = await asyncio.to_thread(read_numa_nodes, host)
            manager = await asyncio.to_thread(self._topology_manager)
        except (Unreadable, BadInput, OSError, ValueError) as error:
            # A kubelet that does not answer may be restarting with other settings.
            self._manager = None
            return NumaReport(problem=str(error))
        zones = zones_of(nodes, found.allocatable, found.given, self._options.excluded_resources)
        fingerprint = fingerprint_of(found.pods) if self._options.has_fingerprint else ""
        return NumaReport(zones, manager, fingerprint)

    def _topology_manager(self) -> TopologyManager:
        """It is read only once in an interval, since finding the kubelet reads every process."""
        now = time.monotonic()
        if self._manager is None or now - self._manager_read_at >= self._options.interval:
            host, named = self._machine.host(), self._options.kubelet_config
            self._manager = read_topology_manager(host, named, self._roots)
            self._manager_read_at = now
        return self._manager


async def _until_quiet(woken: asyncio.Event) -> None:
    while woken.is_set():
        woken.clear()
        await asyncio.sleep(_QUIET)


def _log_change(before: NumaReport, after: NumaReport) -> None:
    if after.problem:
        log.warning("the NUMA zones cannot be read, since %s", after.problem)
    elif before.problem:
        log.info("the NUMA zones can be read again")
