"""A daemon's HTTP port, for probes and metrics."""

import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from nodefacts_core.base.text import printable
from nodefacts_runtime.addresses import Address
from nodefacts_runtime.kube.access import Impairment
from nodefacts_runtime.serving.metrics import Registry


@asynccontextmanager
async def serving(
    application: web.Application, address: Address, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    host, port = address
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def probes_and_metrics(
    registry: Registry,
    is_ready: Callable[[], bool],
    faults: Callable[[], Sequence[Impairment]],
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        # The chart's probes leave out partial faults, or one missing right would cut off all work.
        excludes_partial = request.query.get("exclude") == "partial"
        shown = (fault for fault in faults() if not (fault.partial and excludes_partial))
        lines = [printable(f"{fault.subject}: {fault.message}") for fault in shown]
        if not is_ready():
            lines.insert(0, "starting")
        return web.Response(status=503 if lines else 200, text="\n".join(lines or ["ok"]) + "\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=await registry.scrape(), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    application = web.Application()
    application.add_routes(
        [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)]
    )
    return application
