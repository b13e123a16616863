"""The agent's two HTTP answers. A web framework would weigh more than all its sources."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nodefacts_core.base.errors import Failure
from nodefacts_runtime.addresses import Address


async def serve_health(address: Address, is_ready: Callable[[], bool]) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(5):
                request = await reader.readuntil(b"\r\n\r\n")
                path = request.partition(b" ")[2].partition(b" ")[0]
                status, body = "404 Not Found", "try /healthz or /readyz\n"
                if path == b"/healthz" or (path == b"/readyz" and is_ready()):
                    status, body = "200 OK", "ok\n"
                elif path == b"/readyz":
                    status, body = "503 Service Unavailable", "no master holds this node's facts\n"
                head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close"
                writer.write(f"{head}\r\n\r\n{body}".encode())
                await writer.drain()
        writer.close()

    host, port = address
    try:
        return await asyncio.start_server(answer, host or None, port)
    except OSError as error:
        raise Failure(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --http"
        ) from None
