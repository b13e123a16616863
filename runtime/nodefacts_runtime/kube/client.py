"""The API server, as raw JSON.

The official client's typed models cost ten times as much for each event, and its watch helper
does not list again after a 410.
"""

import asyncio
import json
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec

from nodefacts_core.base.errors import Failure
from nodefacts_core.version import VERSION
from nodefacts_runtime.kube.clock import ClusterClock
from nodefacts_runtime.kube.cluster import (
    ApiError,
    JsonPatch,
    MergeOrJsonPatch,
    StrategicMerge,
    WatchSpec,
    tolerating,
)
from nodefacts_runtime.kube.credentials import ApiCredentials, load_credentials
from nodefacts_runtime.kube.login import Header, RequestAuth
from nodefacts_runtime.kube.proxy import proxy_for, usable
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.kube.watch import Watcher

# Long enough for a blip, short enough for a person who has mistyped the address.
_STARTUP_PATIENCE = 5
_READ_RETRIES = 5
_USER_AGENT: Header = ("User-Agent", f"nodefacts/{VERSION}")
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, TimeoutError)


# Gives other words for the text of a 403, or nothing to keep the API server's.
Reword = Callable[[str], str]


def _as_it_is(_: str) -> str:
    return ""


class Api:
    def __init__(self, credentials: ApiCredentials, reword: Reword = _as_it_is) -> None:
        self._reword = reword
        self._credentials, endpoint = credentials, credentials.endpoint
        proxy = endpoint.proxy or proxy_for(endpoint.server, os.environ)
        self._proxy = usable(proxy) if proxy else None
        self._tls_server_name = endpoint.tls_server_name
        # No limit, since the work queue bounds the requests.
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.server, self.namespace = endpoint.server, endpoint.namespace
        self.clock = ClusterClock()

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
        if isinstance(body, MergeOrJsonPatch):
            return await self._patch_either_way(path, body, timeout)
        # A read is put off by a busy server, and by one whose cache of a new kind is still filling.
        patience = _READ_RETRIES if method == "GET" else 0
        while True:
            try:
                async with self._request(method, path, body, timeout) as response:
                    return await response.read()
            except ApiError as error:
                if error.status != 429 or (patience := patience - 1) < 0:
                    raise
                await asyncio.sleep(error.retry_after or 1)

    async def _patch_either_way(self, path: str, body: MergeOrJsonPatch, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        with tolerating(422):
            return await self.call("PATCH", path, body.operations, timeout)
        # A failed test and an invalid value both give 422. The merge patch's answer says which.
        if (left := deadline - time.monotonic()) <= 0:
            raise ApiError(0, f"the API server gave no answer in {timeout:.0f}s")
        return await self.call("PATCH", path, dict(body), left)

    async def names(self, path: str, timeout: float) -> list[str]:
        """The list is asked for as a table, which is far smaller than the whole objects."""
        table = "application/json;as=Table;v=v1;g=meta.k8s.io"
        async with self._request(
            "GET", f"{path}?includeObject=None", None, timeout, table
        ) as answer:
            rows = msgspec.json.decode(await answer.read())["rows"] or ()
        # The first column is always the name.
        return [row["cells"][0] for row in rows]

    async def lines(
        self, path: str, timeout: float, on_open: Callable[[], None]
    ) -> AsyncIterator[bytes]:
        async with self._request("GET", path, None, timeout) as response:
            on_open()
            rest = b""
            async for chunk in response.content.iter_any():
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield line

    async def follow(self, spec: WatchSpec) -> None:
        await Watcher(self, spec).run()

    async def _auth(self) -> RequestAuth:
        """A failure to log in counts as an outage, so a daemon tries again."""
        try:
            return await self._credentials.auth()
        except Failure as error:
            raise ApiError(0, str(error)) from None

    @asynccontextmanager
    async def websocket(
        self, path: str, protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        auth = await self._auth()
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session,
                session.ws_connect(
                    self.server + path,
                    protocols=[protocol],
                    headers=[*auth.headers, _USER_AGENT],
                    ssl=auth.tls,
                    server_hostname=self._tls_server_name,
                    proxy=self._proxy,
                    max_msg_size=0,
                ) as socket,
            ):
                yield socket
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(error.status, f"the API server answered {error.status}") from None
        except _TRANSPORT_ERRORS as error:
            raise ApiError(0, f"cannot reach the API server: {_cause(error, 30)}") from None

    async def close(self) -> None:
        await self._http.close()

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Any, timeout: float, accept: str = "application/json"
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        auth = await self._auth()
        formats = [("Accept", accept), ("Content-Type", _content_type(method, body))]
        try:
            limit = aiohttp.ClientTimeout(total=timeout, ceil_threshold=3600)
            sent_at = time.monotonic()
            async with self._http.request(
                method,
                self.server + path,
                headers=[*auth.headers, _USER_AGENT, *formats],
                data=None if body is None else json.dumps(body),
                timeout=limit,
                proxy=self._proxy,
                ssl=auth.tls,
                server_hostname=self._tls_server_name,
            ) as response:
                if response.status >= 400:
                    raise await self._refusal(response)
                self.clock.observe(response.headers.get("Date", ""), sent_at)
                yield response
        except _TRANSPORT_ERRORS as error:
            cause = _cause(error, timeout)
            raise ApiError(0, f"cannot reach the API server at {self.server}: {cause}") from None

    async def _refusal(self, response: aiohttp.ClientResponse) -> ApiError:
        text = (await response.read()).decode(errors="replace")
        is_status = False
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            body = msgspec.json.decode(text)
            text, is_status = str(body["message"]), body.get("kind") == "Status"
        if response.status == 401:
            await self._credentials.renew()
        wait = response.headers.get("Retry-After", "")
        message = f"the API server answered {response.status}: {text.strip()[:600]}"
        if response.status == 403:
            message = self._reword(text) or message
        retry_after = min(int(wait), 60) if wait.isdecimal() else 0
        return ApiError(response.status, message, retry_after, is_status)


def _content_type(method: str, body: Any) -> str:
    if method != "PATCH":
        return "application/json"
    if isinstance(body, JsonPatch):
        return "application/json-patch+json"
    if isinstance(body, StrategicMerge):
        return "application/strategic-merge-patch+json"
    return "application/merge-patch+json"


def _cause(error: BaseException, timeout: float) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {timeout:.0f}s"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is refused: {reason}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return (
            f"the proxy answered {error.status}; if it is not needed, list the server in NO_PROXY"
        )
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy {error.host}:{error.port} cannot be reached"
    is_system_error = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
    if is_system_error and (number := getattr(error, "errno", None) or 0) > 0:
        return os.strerror(number).lower()
    return str(error) or type(error).__name__


@asynccontextmanager
async def connect(kubeconfig: Kubeconfig, reword: Reword = _as_it_is) -> AsyncIterator[Api]:
    """Waits until the API server has answered once. Later outages are the caller's to ride out."""
    credentials = await load_credentials(kubeconfig)
    # A plugin runs now, so that its failure ends the command at once and a login has all its time.
    await credentials.auth()
    api = Api(credentials, reword)
    try:
        deadline = time.monotonic() + _STARTUP_PATIENCE
        while True:
            try:
                await api.call("GET", "/version")
                break
            except ApiError as error:
                if error.status not in (0, 401):
                    break
                if time.monotonic() >= deadline:
                    hint = "credentials" if error.status else "server address, and that it is up"
                    raise ApiError(
                        error.status, f"{error}; check the kubeconfig's {hint}"
                    ) from None
            await asyncio.sleep(0.5)
        yield api
    finally:
        await api.close()
