"""Leader election on a Lease.

No clock is compared across machines: a follower counts from when it last saw the Lease change,
and the leader from just before it sent its last renewal, so the leader always stops first.
"""

import asyncio
import logging
import random
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from math import ceil
from typing import Any

import msgspec

from nodefacts_core.config.cluster import Config
from nodefacts_runtime.kube.cluster import ApiError, Cluster, WatchSpec, get

log = logging.getLogger(__name__)


class Election:
    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        name: str,
        config: Callable[[], Config],
        on_change: Callable[[bool], None],
        annotations: Callable[[], dict[str, str]] = dict,
    ) -> None:
        self._cluster, self._name, self._config = cluster, name, config
        self._on_change, self._annotations = on_change, annotations
        # In a pod the host name is the pod's, which is how the command line finds the leader.
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._leading = False
        self._safe_until = 0.0
        self._seen: tuple[Any, float] = (None, 0)
        self._vacated = asyncio.Event()
        self._said = ""

    def time_to_write(self) -> float:
        """Checked before each write, since a frozen process wakes up thinking that it leads."""
        return self._safe_until - time.monotonic() if self._leading else 0

    def another_leads(self) -> bool:
        """Whether some other replica has renewed the Lease just now."""
        renewal, seen_at = self._seen
        recent = time.monotonic() < seen_at + 1.5 * self._config().retry_period
        return bool(renewal and renewal[0] not in (None, "", self._identity) and recent)

    async def run(self) -> None:
        query = f"{self._path}?fieldSelector=metadata.name%3D{self._name}"
        watch = WatchSpec(query, self, lambda: (1, self._config().watch_timeout))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cluster.follow(watch))
            while True:
                await self._round()

    async def resign(self) -> None:
        """Empty the Lease, so that another replica takes over without waiting for it to run out."""
        was_leading = self._leading
        self._set_leading(False, "it is shutting down")
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(3 if was_leading else 0):
                lease = await get(self._cluster, f"{self._path}/{self._name}")
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._cluster.call("PUT", f"{self._path}/{self._name}", lease)

    # The watch only makes a hand-over quick. Every decision is taken from a fresh read.
    def replace(self, items: Any) -> None:
        for item in items:
            self.update(item)

    def update(self, item: msgspec.Raw) -> None:
        spec = msgspec.json.decode(item).get("spec", {})
        self._note(spec)
        if not spec.get("holderIdentity"):
            self._vacated.set()

    def _note(self, spec: dict[str, Any]) -> None:
        if (renewal := (spec.get("holderIdentity"), spec.get("renewTime"))) != self._seen[0]:
            self._seen = (renewal, time.monotonic())

    def delete(self, item: msgspec.Raw) -> None:
        """A deleted Lease is found by the next round."""

    async def _round(self) -> None:
        config, started = self._config(), time.monotonic()
        if self._leading and self.time_to_write() <= 0:
            self._set_leading(False, "it could not renew its Lease in time")
        self._vacated.clear()
        try:
            patience = self.time_to_write() if self._leading else config.renew_deadline
            async with asyncio.timeout(min(patience, config.renew_deadline / 2)):
                won = await self._claim(config)
            if won:
                self._safe_until = started + config.renew_deadline
            self._set_leading(
                won and self._safe_until > time.monotonic(), "another replica holds the Lease"
            )
            self._said = ""
        except (ApiError, TimeoutError) as error:
            if getattr(error, "status", 0) != 409 and repr(error) != self._said:
                self._said = repr(error)
                log.warning(
                    "cannot update the Lease: %s; trying again", str(error) or "no answer in time"
                )
        pause = config.retry_period * random.uniform(0.8, 1)
        if (expires_in := self._seen[1] + ceil(config.lease_duration) - time.monotonic()) > 0:
            pause = min(pause, expires_in)
        with suppress(TimeoutError):
            async with asyncio.timeout(
                min(pause, self.time_to_write()) if self._leading else pause
            ):
                await self._vacated.wait()

    async def _claim(self, config: Config) -> bool:
        lease = await get(self._cluster, f"{self._path}/{self._name}")
        spec = lease.get("spec", {}) if lease else {}
        holder = spec.get("holderIdentity")
        if lease:
            self._note(spec)
        # Someone who deletes the Lease does not thereby stop its holder.
        last_holder = holder if lease or not self._seen[0] else self._seen[0][0]
        duration = spec.get("leaseDurationSeconds", config.lease_duration)
        if (
            last_holder not in (None, "", self._identity)
            and time.monotonic() < self._seen[1] + duration
        ):
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if holder != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "renewTime": now,
            "leaseDurationSeconds": ceil(config.lease_duration),
        }
        metadata: Any = lease["metadata"] if lease else {"name": self._name}
        metadata["annotations"] = metadata.get("annotations", {}) | self._annotations()
        if lease:
            await self._cluster.call("PUT", f"{self._path}/{self._name}", lease | {"spec": spec})
        else:
            await self._cluster.call("POST", self._path, {"metadata": metadata, "spec": spec})
        return True

    def _set_leading(self, leading: bool, why_not: str) -> None:
        if leading != self._leading:
            self._leading = leading
            log.info(
                "this replica %s", "is the leader now" if leading else f"stops leading: {why_not}"
            )
            self._on_change(leading)
