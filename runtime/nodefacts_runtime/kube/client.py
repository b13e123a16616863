"""The API server, through the official client's credentials and connections but as raw JSON.

The client's typed models cost ten times as much for each event, and its watch helper does not
list again after a 410.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from kubernetes.aio import client, config

from nodefacts_core.base.errors import BadInput
from nodefacts_core.parsing.documents import MAX_FILE_BYTES, parse_mapping
from nodefacts_core.version import VERSION
from nodefacts_runtime.kube.clock import ClusterClock
from nodefacts_runtime.kube.cluster import ApiError, StrategicMerge, WatchSpec
from nodefacts_runtime.kube.proxy import proxy_for, usable
from nodefacts_runtime.kube.watch import follow

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
# Long enough for a blip, short enough for a person who has mistyped the address.
_STARTUP_PATIENCE = 5
_READ_RETRIES = 5
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, TimeoutError)


class Api:
    def __init__(self, kubeconfig: Path | None, configuration: Any, namespace: str) -> None:
        self._kubeconfig = kubeconfig
        self._configuration = configuration
        proxy = configuration.proxy or proxy_for(configuration.host, os.environ)
        configuration.proxy = usable(proxy) if proxy else None
        self._http = client.ApiClient(configuration)
        self._reloaded = time.monotonic()
        self.server: str = configuration.host.rstrip("/")
        # Where kubectl would look, or where this pod runs.
        self.namespace = namespace
        self.clock = ClusterClock()

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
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

    async def lines(
        self, path: str, timeout: float, on_open: Callable[[], None] = lambda: None
    ) -> AsyncIterator[bytes]:
        async with self._request("GET", path, None, timeout) as response:
            on_open()
            rest = b""
            async for chunk in response.content.iter_any():
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield line

    async def follow(self, following: WatchSpec) -> None:
        await follow(self, following)

    async def headers(self) -> dict[str, str]:
        headers = {"Accept": "application/json", "User-Agent": f"nodefacts/{VERSION}"}
        for setting in (await self._configuration.auth_settings()).values():
            if setting["value"]:
                headers[setting["key"]] = setting["value"].strip()
        return headers

    @asynccontextmanager
    async def websocket(
        self, path: str, protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        rest = self._http.rest_client
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session,
                session.ws_connect(
                    self.server + path,
                    protocols=[protocol],
                    headers=await self.headers() | {"Accept": "*/*"},
                    ssl=rest.ssl_context,
                    server_hostname=self._configuration.tls_server_name,
                    proxy=rest.proxy,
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
        self, method: str, path: str, body: Any, timeout: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            headers = await self.headers()
            if method == "PATCH":
                kind = "strategic-merge" if isinstance(body, StrategicMerge) else "merge"
                headers["Content-Type"] = f"application/{kind}-patch+json"
            limit = aiohttp.ClientTimeout(total=timeout, ceil_threshold=3600)
            sent_at = time.monotonic()
            answer = await self._http.call_api(
                method, self.server + path, headers, body, None, limit
            )
            response: aiohttp.ClientResponse = answer.response
            async with response:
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
        if response.status == 401 and time.monotonic() - self._reloaded > 5:
            # The client runs a credential plugin only when it loads the kubeconfig.
            self._reloaded = time.monotonic()
            with suppress(BadInput):
                self._configuration, _ = await _load(self._kubeconfig)
        wait = response.headers.get("Retry-After", "")
        message = f"the API server answered {response.status}: {text.strip()[:600]}"
        retry_after = min(int(wait), 60) if wait.isdecimal() else 0
        return ApiError(response.status, message, retry_after, is_status)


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
    if (
        isinstance(error, OSError)
        and not isinstance(error, ssl.SSLError)
        and (error.errno or 0) > 0
    ):
        return os.strerror(error.errno or 0).lower()
    return str(error) or type(error).__name__


def _is_filled(kubeconfig: Path) -> bool:
    with kubeconfig.open("rb") as file:
        return bool(parse_mapping(file.read(MAX_FILE_BYTES + 1), str(kubeconfig)))


async def _load(kubeconfig: Path | None) -> tuple[Any, str]:
    configuration = client.Configuration()
    # Otherwise aiohttp looks for a proxy and a .netrc, in threads, for every request.
    configuration.client_session_kwargs = {"trust_env": False}
    # Python 3.13 would refuse CAs that kubectl takes: old EKS has no key identifier in its own,
    # and MicroK8s no keyUsage. The chain and the name are still checked.
    configuration.disable_strict_ssl_verification = True
    configuration.connection_pool_maxsize = 0  # The work queue bounds the requests.
    listed = str(kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser())
    paths = [Path(path) for path in listed.split(os.pathsep) if path and Path(path).exists()]
    if not paths and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise BadInput(f"there is no kubeconfig at {listed}; name one with --kubeconfig")
    try:
        if not paths:
            config.load_incluster_config(configuration)
            return configuration, _POD_NAMESPACE.read_text().strip()
        # Parsed here for a message that names the line, and to skip empty files as kubectl does.
        filled = [str(path) for path in paths if _is_filled(path)]
        if not filled:
            raise BadInput(f"the kubeconfig {listed} is empty; name another with --kubeconfig")
        loader = await config.load_kube_config(
            os.pathsep.join(filled), None, configuration, persist_config=False
        )
        # Fails now, with a message, if a certificate in the file is damaged.
        await client.ApiClient(configuration).close()
    except BadInput:
        raise
    except Exception as error:
        what = f"the kubeconfig {listed}" if paths else "this pod's service account"
        raise BadInput(f"cannot use {what}: {error}; check that kubectl works with it") from None
    return configuration, loader.current_context["context"].get("namespace") or "default"


@asynccontextmanager
async def connect(kubeconfig: Path | None) -> AsyncIterator[Api]:
    """An API server that has answered once. Later outages are the caller's to ride out."""
    api = Api(kubeconfig, *await _load(kubeconfig))
    try:
        deadline = time.monotonic() + _STARTUP_PATIENCE
        while True:
            try:
                await api.call("GET", "/version", timeout=_STARTUP_PATIENCE)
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
