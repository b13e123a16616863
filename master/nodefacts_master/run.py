"""Starting and stopping a master on a real cluster."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

import grpc

from nodefacts_core.base.errors import BadInput
from nodefacts_master.collector import collect_when_idle
from nodefacts_master.gauges import add_gauges
from nodefacts_master.ingest.identity import TokenCheck
from nodefacts_master.ingest.server import Service, agent_service, grpc_server
from nodefacts_master.ingest.streams import Streams
from nodefacts_master.master import Master
from nodefacts_master.policy.files import PolicyFiles
from nodefacts_master.query.service import QueryService
from nodefacts_runtime import open_files
from nodefacts_runtime.addresses import Address, check_free, is_loopback, target
from nodefacts_runtime.kube.access import Access
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.election import Election
from nodefacts_runtime.kube.leases import DRY_RUN, LEASE, QUERY_ADDRESS
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.serving.http import probes_and_metrics, serving
from nodefacts_runtime.serving.tls import Tls, TlsOptions, config_map
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# A pod has 30 s to shut down.
_LONGEST_SHUTDOWN = 25
# A follower takes a Lease that was given up within so many seconds.
_SUCCESSION = 2


@dataclass(frozen=True, slots=True)
class MasterOptions:
    listen: Address
    kubeconfig: Kubeconfig
    namespace: str | None
    # None means no TLS and no tokens.
    tls: TlsOptions | None
    ca_config_map: str
    agent_service_account: str
    stream_max_age: float
    leader_elect: bool
    http: Address | None
    query: Address | None
    dry_run: bool
    numa: bool


async def run_master(options: MasterOptions, files: PolicyFiles) -> None:
    open_files.raise_limit()
    if options.query and not is_loopback(options.query):
        raise BadInput(
            "queries are not authenticated; give --query a loopback address such as 127.0.0.1:8082"
        )
    check_free(options.listen, "--listen")
    check_free(options.http, "--http")
    check_free(options.query, "--query")
    async with AsyncExitStack() as stack:
        connection = await stack.enter_async_context(connect(options.kubeconfig))
        api, namespace = Access(connection), options.namespace or connection.namespace
        agent_user = f"system:serviceaccount:{namespace}:{options.agent_service_account}"
        election, query_address = None, ""
        if options.leader_elect:
            election = Election(
                api,
                namespace,
                LEASE,
                lambda: files.config.value,
                lambda leading: master.lead(leading),
                lambda: {DRY_RUN: str(master.dry_run).lower(), QUERY_ADDRESS: query_address},
            )
        master: Master = Master(
            api,
            files,
            namespace=options.namespace,
            authenticate=TokenCheck(api, agent_user) if options.tls else None,
            stream_max_age=options.stream_max_age,
            dry_run=options.dry_run,
            writes_numa=options.numa,
            leadership=election,
        )
        add_gauges(master)
        ready = asyncio.Event()
        if options.http:
            probes = probes_and_metrics(master.metrics, ready.is_set, master.faults)
            await stack.enter_async_context(serving(probes, options.http))
        # Queries are served from the start, so that `status` can say why a master gets no further.
        if options.query:
            query_address = await _listen(stack, options.query, [QueryService(master).add_to], None)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(master.run())
            tasks.create_task(collect_when_idle(master.is_idle))
            services, credentials = [agent_service(master.streams)], None
            if options.tls:
                publish = config_map(api, namespace, options.ca_config_map)
                credentials = await _start_tls(
                    Tls(api, namespace, options.tls, publish), master, tasks
                )
            else:
                log.warning(
                    "--insecure: there is no TLS and no token check, "
                    "so anyone who reaches the port can label any node"
                )
            # An insecure port on loopback answers queries too, since it is as private as --query.
            answers_queries = options.tls is None and is_loopback(options.listen)
            if answers_queries:
                services.append(QueryService(master).add_to)
            listening = await _listen(stack, options.listen, services, credentials)
            if answers_queries:
                query_address = query_address or listening
            await master.listed.wait()
            # This comes after the tasks have ended, when no write is still under way.
            stack.push_async_callback(_hand_over, master, election)
            if master.dry_run:
                log.info("listening on %s; a dry run, so no Node is written", listening)
            else:
                log.info("listening on %s", listening)
            ready.set()
            if election:
                tasks.create_task(election.run())
            else:
                master.lead(True)


async def _hand_over(master: Master, election: Election | None) -> None:
    """The Lease goes first, so that an agent with news finds a leader when its stream ends."""
    streams, deadline = master.streams, time.monotonic() + _LONGEST_SHUTDOWN
    if election:
        await election.resign()
    streams.close("this master is shutting down")
    # With no successor, the next master may be waiting for this one's port.
    if election and not await wait_at_most(streams.drained(), _SUCCESSION):
        await wait_at_most(_drained_for_a_successor(streams, election), deadline - time.monotonic())
    streams.cut_drain_short()


async def _drained_for_a_successor(streams: Streams, election: Election) -> None:
    if await election.has_successor():
        await streams.drained()


async def _listen(
    stack: AsyncExitStack,
    address: Address,
    services: Sequence[Service],
    credentials: grpc.ServerCredentials | None,
) -> str:
    """Returns the address, with the port that the system chose if it was 0."""
    host, _ = address
    port = await stack.enter_async_context(grpc_server(address, services, credentials))
    return target((host, port))


async def _start_tls(tls: Tls, master: Master, tasks: asyncio.TaskGroup) -> grpc.ServerCredentials:
    description = "When the serving certificate ends, in Unix time."
    master.metrics.reading("certificate_expiry_seconds", description, lambda: tls.expires)
    tasks.create_task(tls.run())
    await tls.loaded.wait()
    return tls.credentials()
