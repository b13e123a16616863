"""Starting and stopping a placer."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from nodefacts_core.config.cluster import Config
from nodefacts_placer.controller import Placer
from nodefacts_placer.webhook import NAME, PATH, publish_to_webhook, server_context, webhook
from nodefacts_runtime import open_files
from nodefacts_runtime.addresses import Address, check_free, dial_target, target
from nodefacts_runtime.kube.access import Access, Impairment
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.election import Election
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.serving.http import probes_and_metrics, serving
from nodefacts_runtime.serving.metrics import Registry
from nodefacts_runtime.serving.tls import Tls, TlsOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PlacerOptions:
    listen: Address
    register: bool
    kubeconfig: Kubeconfig
    namespace: str | None
    leader_elect: bool
    http: Address | None
    scheduler_name: Sequence[str]
    bind_timeout: float
    nominate: bool
    tls_secret: str
    tls_supplied: bool
    tls_lifetime: float
    publish_ca: bool


async def run_placer(options: PlacerOptions, config: Config) -> None:
    open_files.raise_limit()
    check_free(options.listen, "--listen")
    check_free(options.http, "--http")
    async with AsyncExitStack() as stack:
        connection = await stack.enter_async_context(connect(options.kubeconfig))
        api, namespace = Access(connection), options.namespace or connection.namespace
        metrics = Registry()
        election: Election | None = None

        def faults() -> list[Impairment]:
            return [*api.faults(), *(election.faults() if election else ())]

        metrics.reading(
            "placer_faults",
            "Missing permissions, failing watches and the like. /readyz names them.",
            lambda: len(faults()),
        )
        if options.leader_elect:
            election = Election(api, namespace, NAME, lambda: config, lambda on: placer.lead(on))
            stack.push_async_callback(election.resign)
        placer: Placer = Placer(api, metrics, options.bind_timeout, options.nominate, election)
        ready = asyncio.Event()
        if options.http:
            probes = probes_and_metrics(metrics, ready.is_set, faults)
            await stack.enter_async_context(serving(probes, options.http))
        url, names = "", [f"{NAME}.{namespace}.svc"]
        if options.register:
            host, _ = options.listen
            url = f"https://{dial_target(options.listen)}{PATH}"
            names.append(host or "127.0.0.1")
        secret = TlsOptions(options.tls_secret, names, options.tls_lifetime, options.tls_supplied)
        publish = publish_to_webhook(api, url) if options.publish_ca else None
        tls = Tls(api, namespace, secret, publish)
        description = "When the serving certificate ends, in Unix time."
        metrics.reading("certificate_expiry_seconds", description, lambda: tls.expires)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(tls.run())
            tasks.create_task(placer.run())
            await tls.loaded.wait()
            await stack.enter_async_context(
                serving(webhook(options.scheduler_name), options.listen, server_context(tls))
            )
            await placer.state.wait_until_listed()
            log.info("gating pods on %s", target(options.listen))
            ready.set()
            if election:
                tasks.create_task(election.run())
            else:
                placer.lead(True)
