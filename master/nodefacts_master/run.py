"""Starting and stopping a master on a real cluster."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from nodefacts_core.config.gpu import GpuConfigs
from nodefacts_core.config.main import Config
from nodefacts_master.election import Election
from nodefacts_master.identity import TokenCheck
from nodefacts_master.kube.api import connect
from nodefacts_master.leases import DRY_RUN, LEASE
from nodefacts_master.listeners import Address, agent_service, check_free, grpc_server, http_server
from nodefacts_master.master import Master
from nodefacts_master.policy_files import Reloading
from nodefacts_master.tls import Tls, TlsOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Options:
    listen: Address
    kubeconfig: Path | None
    namespace: str | None
    # None means no TLS and no tokens.
    tls: TlsOptions | None
    agent_service_account: str
    stream_max_age: float
    leader_elect: bool
    http: Address | None
    dry_run: bool


async def run_master(
    options: Options, config: Reloading[Config], gpu_configs: Reloading[GpuConfigs]
) -> None:
    for address, flag in ((options.listen, "--listen"), (options.http, "--http")):
        if address:
            check_free(address, flag)
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect(options.kubeconfig))
        namespace = options.namespace or api.namespace
        agent_user = f"system:serviceaccount:{namespace}:{options.agent_service_account}"
        master = Master(
            api,
            config,
            gpu_configs,
            namespace=options.namespace,
            authenticate=TokenCheck(api, agent_user) if options.tls else None,
            stream_max_age=options.stream_max_age,
            dry_run=options.dry_run,
        )
        election = None
        if options.leader_elect:
            election = Election(
                api,
                namespace,
                LEASE,
                lambda: master.keeper.config,
                master.lead,
                lambda: {DRY_RUN: str(master.dry_run).lower()},
            )
            master.time_to_write = election.time_to_write
            # Runs after the tasks below have ended, so no write of ours is still under way.
            stack.push_async_callback(election.resign)
        ready = asyncio.Event()
        if options.http:
            await stack.enter_async_context(
                http_server(options.http, master.metrics.registry, ready.is_set)
            )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(master.run())
            credentials = None
            if options.tls:
                tls = Tls(api, namespace, options.tls)
                master.metrics.reading(
                    "certificate_expiry_seconds",
                    "When the serving certificate ends, in Unix time.",
                    lambda: tls.expires,
                )
                tasks.create_task(tls.run())
                await tls.loaded.wait()
                credentials = tls.credentials()
            else:
                log.warning(
                    "--insecure: there is no TLS and no token check, "
                    "so anyone who reaches the port can label any node"
                )
            await master.listed.wait()
            server = grpc_server(options.listen, [agent_service(master.streams)], credentials)
            port = await stack.enter_async_context(server)
            stack.callback(master.streams.close, "this master is shutting down")
            log.info(
                "listening on %s:%d%s",
                options.listen[0],
                port,
                "; a dry run, so no Node is written" * master.dry_run,
            )
            ready.set()
            if election:
                tasks.create_task(election.run())
            else:
                master.lead(True)
