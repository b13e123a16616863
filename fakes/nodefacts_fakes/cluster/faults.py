"""Proxies on loopback that pass everything on until they are told to fail."""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_runtime.serving.certificates import CERT, KEY

_PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")


@dataclass
class InjectedFault:
    # Searched for in `METHOD /path?query`.
    pattern: str
    # None holds the request until the fault is released, and then passes it on.
    status: int | None
    times: float = 1
    # So many requests pass before it starts.
    spared: int = 0
    hits: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)
    # Sent in place of a Kubernetes Status, as a gateway would.
    page: str = ""


class ApiProxy:
    """Stands in front of a real API server, and shows its clients that server's certificate."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._open: set[asyncio.Task[object]] = set()
        self._deaf: set[asyncio.Task[object]] = set()
        self.faults: list[InjectedFault] = []
        self.requests: list[str] = []
        self.url = ""
        # Each request waits for so many seconds before it is passed on.
        self.delay = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator["ApiProxy"]:
        tls = ssl.create_default_context(cafile=self._plane.ca_file)
        connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout()
        ) as session:
            server = web.Server(
                lambda request: self._handle(session, request),
                handler_cancellation=True,
                access_log=None,
            )
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            serving.load_cert_chain(self._plane.folder / CERT, self._plane.folder / KEY)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=serving).start()
            self.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
            try:
                yield self
            finally:
                await runner.cleanup()

    def cut(self) -> None:
        """Close every open request, watches included."""
        for task in self._open:
            task.cancel()

    def go_deaf(self) -> None:
        """Leave the open requests hanging, as a dead link does."""
        self._deaf |= self._open

    async def _handle(
        self, session: aiohttp.ClientSession, request: web.BaseRequest
    ) -> web.StreamResponse:
        line, body = f"{request.method} {request.raw_path}", await request.read()
        self.requests.append(line)
        for fault in list(self.faults):
            if fault.hits < fault.times and re.search(fault.pattern, line):
                if fault.spared:
                    fault.spared -= 1
                    continue
                fault.hits += 1
                if fault.status:
                    return _error_response(fault.status, fault.page)
                await fault.released.wait()
        if self.delay:
            await asyncio.sleep(self.delay)
        task = asyncio.current_task()
        assert task is not None
        self._open.add(task)
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        try:
            url = self._plane.url + request.raw_path
            async with session.request(request.method, url, data=body, headers=headers) as answer:
                response = web.StreamResponse(
                    status=answer.status, headers={"Content-Type": answer.content_type}
                )
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if task not in self._deaf:
                        await response.write(chunk)
            if task in self._deaf:
                await asyncio.Event().wait()
            return response
        except (aiohttp.ClientError, OSError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=502)
        finally:
            self._open.discard(task)
            self._deaf.discard(task)


def _error_response(code: int, page: str) -> web.Response:
    if page:
        return web.Response(status=code, text=page, content_type="text/html")
    status = {"kind": "Status", "code": code, "message": "an injected fault"}
    wait = {"Retry-After": "1"} if code == 429 else {}
    return web.Response(status=code, text=json.dumps(status), headers=wait)


class Relay:
    """Stands in front of a TCP port, and can stall or cut its connections."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._writers: set[asyncio.StreamWriter] = set()
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.address = ""

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Relay"]:
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0, backlog=1024)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            self.flowing.set()
            self.cut()

    def cut(self) -> None:
        for writer in list(self._writers):
            writer.transport.abort()

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with suppress(OSError):
            while data := await reader.read(65536):
                await self.flowing.wait()
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()
