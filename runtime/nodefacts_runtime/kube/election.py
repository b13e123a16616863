"""Leader election on a Lease.

No clock is compared across machines: a follower counts from when it last saw the Lease change,
and the leader from just before it sent its last renewal, so the leader always stops first.
"""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from nodefacts_core.base.once import Once
from nodefacts_core.config.cluster import Config
from nodefacts_runtime.kube.cluster import ApiError, Cluster, Sink, WatchSpec, get
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)


class Leadership:
    """Says whether this replica may write. With no election it always may."""

    def time_to_write(self) -> float:
        """Returns for how many seconds this replica may still write.

        Ask before each write, since a frozen process wakes up thinking that it leads.
        """
        return math.inf

    def another_leads(self) -> bool:
        """Says whether some other replica has renewed the Lease just now."""
        return False


class _Renewal(NamedTuple):
    holder: str | None = None
    stamp: str | None = None


class Election(Leadership, Sink):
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
        # The Lease as last seen, and when it first looked so.
        self._renewal, self._renewed_at = _Renewal(), 0.0
        self._vacated = asyncio.Event()
        self._said = Once(1)

    def time_to_write(self) -> float:
        return self._safe_until - time.monotonic() if self._leading else 0

    def another_leads(self) -> bool:
        return self._is_held_by_another(within=1.5 * self._config().retry_period)

    def _is_held_by_another(self, within: float) -> bool:
        is_another = self._renewal.holder not in (None, "", self._identity)
        return is_another and time.monotonic() < self._renewed_at + within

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
    def update(self, item: msgspec.Raw) -> None:
        spec = msgspec.json.decode(item).get("spec", {})
        self._note(spec)
        if not spec.get("holderIdentity"):
            self._vacated.set()

    def _note(self, spec: dict[str, Any]) -> None:
        renewal = _Renewal(spec.get("holderIdentity"), spec.get("renewTime"))
        if renewal != self._renewal:
            self._renewal, self._renewed_at = renewal, time.monotonic()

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
            self._said.reset()
        except (ApiError, TimeoutError) as error:
            if getattr(error, "status", 0) != 409 and self._said.is_new(repr(error)):
                log.warning(
                    "cannot update the Lease: %s; trying again", str(error) or "no answer in time"
                )
        pause = config.retry_period * random.uniform(0.8, 1)
        expires_in = self._renewed_at + math.ceil(config.lease_duration) - time.monotonic()
        if expires_in > 0:
            pause = min(pause, expires_in)
        if self._leading:
            pause = min(pause, self.time_to_write())
        await wait_at_most(self._vacated.wait(), pause)

    async def _claim(self, config: Config) -> bool:
        lease = await get(self._cluster, f"{self._path}/{self._name}")
        spec = lease.get("spec", {}) if lease else {}
        holder = spec.get("holderIdentity")
        if lease:
            self._note(spec)
        # A deleted Lease counts as last seen, since deleting it does not stop its holder.
        if self._is_held_by_another(within=spec.get("leaseDurationSeconds", config.lease_duration)):
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if holder != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "renewTime": now,
            "leaseDurationSeconds": math.ceil(config.lease_duration),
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
