"""What `kubectl port-forward` does, over the API server's WebSocket protocol."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import ApiError

# Each message starts with its channel. The first on each channel holds only the port's number.
_DATA = b"\0"
_PORT_BYTES = 2


@asynccontextmanager
async def forwarded(api: Api, pod: str, port: int) -> AsyncIterator[int]:
    """Yields a loopback port that leads to the pod's, for one connection."""
    try:
        async with api.websocket(f"{pod}/portforward?ports={port}", "v4.channel.k8s.io") as remote:
            callers: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = (
                asyncio.Queue()
            )
            server = await asyncio.start_server(
                lambda *ends: callers.put_nowait(ends), "127.0.0.1", 0
            )

            async def carry() -> None:
                reader, writer = await callers.get()
                server.close()
                sending = asyncio.create_task(_send(reader, remote))
                try:
                    await _receive(remote, writer)
                finally:
                    sending.cancel()
                    writer.close()

            carrying = asyncio.create_task(carry())
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                carrying.cancel()
                server.close()
    except ApiError as error:
        cause = f"cannot forward to the pod {pod.rpartition('/')[2]}: {error}"
        raise ApiError(error.status, f"{cause}; check that `kubectl port-forward` works") from None


async def _send(reader: asyncio.StreamReader, remote: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(OSError):
        while data := await reader.read(32768):
            await remote.send_bytes(_DATA + data)


async def _receive(remote: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    skip = _PORT_BYTES
    with suppress(OSError):
        async for message in remote:
            if message.type is aiohttp.WSMsgType.BINARY and message.data[:1] == _DATA:
                writer.write(message.data[1 + skip :])
                skip = max(0, skip - len(message.data) + 1)
                await writer.drain()
