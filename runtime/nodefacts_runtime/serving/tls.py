"""Keeping the certificates in their Secret, publishing the CA, and serving the current pair."""

import asyncio
import base64
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import grpc

from nodefacts_core.base.errors import Failure
from nodefacts_core.base.once import Once
from nodefacts_runtime.kube.cluster import ApiError, Cluster, get
from nodefacts_runtime.serving.certificates import (
    BUNDLE,
    CA_KEY,
    CERT,
    KEY,
    Material,
    advance,
    expiry,
)

log = logging.getLogger(__name__)

_LONGEST_POLL = 30
# For a Secret that has not changed.
_LONGEST_UNCHECKED = 3600

# Makes the CA bundle known to the clients.
Publish = Callable[[bytes], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class TlsOptions:
    secret: str
    names: Sequence[str]
    lifetime: float
    # The Secret is someone else's: wait for it, and never write it.
    supplied: bool = False


class Tls:
    def __init__(
        self, cluster: Cluster, namespace: str, options: TlsOptions, publish: Publish | None
    ) -> None:
        """`publish` is None where someone else makes the CA known."""
        self._cluster, self._options, self._publish = cluster, options, publish
        self._base = f"/api/v1/namespaces/{namespace}"
        self.material: Material = {}
        self._served: Material = {}
        self.loaded = asyncio.Event()
        self.expires = 0.0
        self._checked_at = 0.0
        self._on_change: Callable[[Material], None] = lambda _: None

    def on_change(self, serve: Callable[[Material], None]) -> None:
        """`serve` is called now, and with each later certificate."""
        self._on_change = serve
        serve(self.material)

    def credentials(self) -> grpc.ServerCredentials:
        """gRPC asks before each handshake, so a new certificate needs no restart."""

        def current() -> grpc.ServerCertificateConfiguration:
            material = self._served = self.material
            return grpc.ssl_server_certificate_configuration([(material[KEY], material[CERT])])

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            return None if self._served == self.material else current()

        return grpc.dynamic_ssl_server_credentials(current(), if_changed)  # type: ignore[arg-type]

    async def run(self) -> None:
        said = Once(1)
        poll = min(_LONGEST_POLL, self._options.lifetime / 20)
        while True:
            try:
                await self._sync()
                said.reset()
                pause = poll
            except Failure as error:
                # A conflict means that another replica was first. Its certificate is ours too.
                lost_race = isinstance(error, ApiError) and error.status == 409
                if not lost_race and said.is_new(str(error)):
                    log.warning("certificates: %s; trying again", error)
                pause = 0.1 if lost_race else min(poll, 2)
            await asyncio.sleep(pause)

    async def _sync(self) -> None:
        options = self._options
        secret = await get(self._cluster, f"{self._base}/secrets/{options.secret}")
        data = (secret or {}).get("data") or {}
        stored = {name: base64.b64decode(text) for name, text in data.items()}
        now = self._cluster.clock.now()
        # The clock may have been set back, too.
        is_due = abs(now - self._checked_at) >= min(_LONGEST_UNCHECKED, options.lifetime / 20)
        if is_due or stored != self.material:
            await self._renew(secret, stored, now)
            self._checked_at = now
        if self._publish:
            # A supplied certificate that signed itself is its own CA.
            await self._publish(self.material.get(BUNDLE) or self.material[CERT])

    async def _renew(self, secret: Any, stored: Material, now: float) -> None:
        options = self._options
        # A Secret that has a certificate and no CA key was made by someone else.
        is_supplied = options.supplied or (CERT in stored and CA_KEY not in stored)
        material, lifetime = stored, timedelta(seconds=options.lifetime)
        try:
            if not is_supplied:
                # A Secret that was deleted gets its CA back, since the agents still trust that.
                known = stored or self.material
                material = advance(known, options.names, lifetime, datetime.fromtimestamp(now, UTC))
            expires = expiry(material)
        except Exception as error:
            # The library's errors share no class, and one Secret must not end every replica.
            why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            if secret is None:
                why = "it does not exist"
            # Nothing of ours fills a Secret that is always supplied, so emptying it would not help.
            advice = "check whatever issues it" if options.supplied else "fix or empty it"
            raise Failure(f"Secret {options.secret} cannot be served: {why}; {advice}") from None
        if material != stored:
            encoded = {
                name: base64.b64encode(content).decode() for name, content in material.items()
            }
            await _save(self._cluster, f"{self._base}/secrets", options.secret, secret, encoded)
            log.info(
                "wrote certificates to Secret %s; the serving one lasts until %s",
                options.secret,
                expires,
            )
        changed = material != self.material
        self.material, self.expires = material, expires.timestamp()
        if changed:
            self._on_change(material)
        self.loaded.set()


def config_map(cluster: Cluster, namespace: str, name: str) -> Publish:
    path = f"/api/v1/namespaces/{namespace}/configmaps"

    async def publish(bundle: bytes) -> None:
        data = {BUNDLE: bundle.decode(errors="replace")}
        published = await get(cluster, f"{path}/{name}")
        if not published or published.get("data") != data:
            await _save(cluster, path, name, published, data)

    return publish


async def _save(
    cluster: Cluster, path: str, name: str, existing: Any, data: dict[str, str]
) -> None:
    # Creating fails if it exists, and replacing if it has changed, so racing replicas agree.
    if existing:
        await cluster.call("PUT", f"{path}/{name}", existing | {"data": data})
    else:
        await cluster.call("POST", path, {"metadata": {"name": name}, "data": data})
