"""Keeping the certificates in their Secret, publishing the CA, and serving the current pair."""

import asyncio
import base64
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import grpc

from nodefacts_core.errors import Failure
from nodefacts_master import certificates
from nodefacts_master.certificates import BUNDLE, CERT, KEY, Material
from nodefacts_master.kube.base import ApiError, Cluster, get

log = logging.getLogger(__name__)

_LONGEST_POLL = 30


@dataclass(frozen=True, slots=True)
class TlsOptions:
    secret: str
    ca_config_map: str
    names: Sequence[str]
    lifetime: float
    # The Secret is someone else's: wait for it, and never write it.
    supplied: bool = False


class Tls:
    def __init__(self, cluster: Cluster, namespace: str, options: TlsOptions) -> None:
        self._cluster, self._options = cluster, options
        self._base = f"/api/v1/namespaces/{namespace}"
        self._material: Material = {}
        self._served: Material = {}
        self.loaded = asyncio.Event()
        self.expires = 0.0

    def credentials(self) -> grpc.ServerCredentials:
        """gRPC asks before each handshake, so a new certificate needs no restart."""

        def current() -> grpc.ServerCertificateConfiguration:
            material = self._served = self._material
            return grpc.ssl_server_certificate_configuration([(material[KEY], material[CERT])])

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            return None if self._served == self._material else current()

        return grpc.dynamic_ssl_server_credentials(current(), if_changed)  # type: ignore[arg-type]

    async def run(self) -> None:
        said = ""
        poll = min(_LONGEST_POLL, self._options.lifetime / 20)
        while True:
            try:
                await self._sync()
                said, pause = "", poll
            except Failure as error:
                # A conflict means that another replica was first. Its certificate is ours too.
                lost_race = isinstance(error, ApiError) and error.status == 409
                if not lost_race and str(error) != said:
                    said = str(error)
                    log.warning("certificates: %s; trying again", error)
                pause = 0.1 if lost_race else min(poll, 2)
            await asyncio.sleep(pause)

    async def _sync(self) -> None:
        options = self._options
        secret = await get(self._cluster, f"{self._base}/secrets/{options.secret}")
        data = (secret or {}).get("data") or {}
        material = stored = {name: base64.b64decode(text) for name, text in data.items()}
        try:
            if not options.supplied and not certificates.is_supplied(stored):
                # A Secret that was deleted gets its CA back, since the agents still trust that.
                lifetime, now = timedelta(seconds=options.lifetime), datetime.now(UTC)
                material = dict(
                    certificates.advance(stored or self._material, options.names, lifetime, now)
                )
            expires = certificates.expiry(material)
        except (KeyError, ValueError, TypeError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise Failure(
                f"Secret {options.secret} cannot be served: {fault}; fix or empty it"
            ) from None
        if material != stored:
            encoded = {
                name: base64.b64encode(content).decode() for name, content in material.items()
            }
            await self._save("secrets", options.secret, secret, encoded)
            log.info(
                "wrote certificates to Secret %s; the serving one lasts until %s",
                options.secret,
                expires,
            )
        self._material, self.expires = material, expires.timestamp()
        self.loaded.set()
        # A supplied certificate that signed itself is its own CA.
        bundle = {BUNDLE: (material.get(BUNDLE) or material[CERT]).decode(errors="replace")}
        published = await get(self._cluster, f"{self._base}/configmaps/{options.ca_config_map}")
        if not published or published.get("data") != bundle:
            await self._save("configmaps", options.ca_config_map, published, bundle)

    async def _save(self, kind: str, name: str, existing: Any, data: dict[str, str]) -> None:
        # Creating fails if it exists, and replacing if it has changed, so racing replicas agree.
        if existing:
            await self._cluster.call(
                "PUT", f"{self._base}/{kind}/{name}", existing | {"data": data}
            )
        else:
            await self._cluster.call(
                "POST", f"{self._base}/{kind}", {"metadata": {"name": name}, "data": data}
            )
