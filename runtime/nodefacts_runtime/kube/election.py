"""Leader election on a Lease.

No clock is compared across machines: a follower counts from when it last saw the Lease change,
and the leader from just before it sent its last renewal, so the leader always stops first.
"""

import asyncio
import logging
import math
import os
import random
import socket
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from nodefacts_core.base.once import Once
from nodefacts_core.config.cluster import Config
from nodefacts_runtime.kube.access import Impairment
from nodefacts_runtime.kube.cluster import ApiError, Cluster, Sink, WatchSpec, get, tolerating
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# A replica that shuts down spends at most this long on giving up the Lease.
_RESIGNING = 15
# The election times its own requests, so that it can tell a slow server from a failing one.
_NO_TIMEOUT = 3600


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

    def faults(self) -> list[Impairment]:
        """Says why this replica could not lead."""
        return []


class _Renewal(NamedTuple):
    holder: str | None = None
    stamp: str | None = None


class _Trouble(NamedTuple):
    since: float
    message: str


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
        # The identity starts with the pod's name, by which the command line finds the leader. That
        # is the host name, except on the host's network, where the chart sets this variable.
        host = os.environ.get("NODEFACTS_POD_NAME") or socket.gethostname()
        self._identity = f"{host}_{uuid.uuid4().hex[:8]}"
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._leading = False
        self._safe_until = 0.0
        # The Lease as last seen, and when it first looked so.
        self._renewal, self._renewed_at = _Renewal(), 0.0
        # A copy that can be written without a read: our own renewal, or one that has no holder.
        # The write carries that copy's version, so it fails if the copy is out of date.
        self._at_hand: Any = None
        self._vacated = asyncio.Event()
        self._trouble: _Trouble | None = None
        self._said = Once(1)

    def time_to_write(self) -> float:
        return self._safe_until - time.monotonic() if self._leading else 0

    def another_leads(self) -> bool:
        config = self._config()
        return self._is_held_by_another(within=max(1.5 * config.retry_period, _patience(config)))

    def faults(self) -> list[Impairment]:
        trouble = self._trouble
        if trouble is None or time.monotonic() - trouble.since < _patience(self._config()):
            return []
        has_leader = self._leading or self.another_leads()
        return [Impairment("hold the Lease", trouble.message, partial=has_leader)]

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
        """Empty the Lease, so that another replica takes over without waiting for it to run out.

        Writes stop first. All else that ends with the term comes last, since it can take seconds.
        """
        self._safe_until = 0
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RESIGNING if self._leading else 0):
                # A renewal that was cut off may still land, and then the first try conflicts.
                for _ in range(2):
                    with tolerating(409):
                        await self._with_the_lease(self._vacate)
                        break
        self._set_leading(False, "it is shutting down")

    async def has_successor(self) -> bool:
        """After `resign`, it says whether another replica has taken the Lease."""
        with suppress(ApiError):
            lease = await get(self._cluster, f"{self._path}/{self._name}")
            self._note(lease or {})
        return self._is_held_by_another(within=math.inf)

    # The watch only makes a handover quick. Whether a holder is alive is judged by a fresh read.
    def update(self, item: msgspec.Raw) -> None:
        lease = msgspec.json.decode(item)
        self._note(lease)
        if not self._renewal.holder and not self._leading:
            self._at_hand = lease
            self._vacated.set()

    def _note(self, lease: Any) -> None:
        spec = lease.get("spec", {})
        renewal = _Renewal(spec.get("holderIdentity"), spec.get("renewTime"))
        if renewal != self._renewal:
            self._renewal, self._renewed_at = renewal, time.monotonic()

    async def _round(self) -> None:
        config, started = self._config(), time.monotonic()
        if self._leading and self.time_to_write() <= 0:
            self._set_leading(False, "it could not renew its Lease in time")
        self._vacated.clear()
        try:
            async with asyncio.timeout(self.time_to_write() if self._leading else None):
                won = await self._with_the_lease(self._claim)
            self._set_leading(
                won and self._safe_until > time.monotonic(), "another replica holds the Lease"
            )
            self._trouble = None
            self._said.reset()
        except TimeoutError:
            self._failed(_too_slow(config), started)
        except ApiError as error:
            if error.status != 409:
                self._failed(f"{error}; check the API server and the way to it", started)
        # The time that the requests took is part of the pause, or a slow server would cost both.
        pause = started + config.retry_period * random.uniform(0.8, 1) - time.monotonic()
        expires_in = self._renewed_at + math.ceil(config.lease_duration) - time.monotonic()
        if expires_in > 0:
            pause = min(pause, expires_in)
        if self._leading:
            pause = min(pause, self.time_to_write())
        await wait_at_most(self._vacated.wait(), pause)

    def _failed(self, message: str, started: float) -> None:
        self._trouble = _Trouble(self._trouble.since if self._trouble else started, message)
        if self._said.is_new(message):
            log.warning("cannot update the Lease: %s. Trying again", message)

    async def _with_the_lease(self, change: Callable[[Any], Awaitable[bool]]) -> bool:
        """`change` gets None if there is no Lease."""
        at_hand, self._at_hand = self._at_hand, None
        if at_hand:
            with tolerating(409):
                return await change(at_hand)
        async with asyncio.timeout(_patience(self._config())):
            lease = await get(self._cluster, f"{self._path}/{self._name}", _NO_TIMEOUT)
        if lease:
            self._note(lease)
        return await change(lease)

    async def _claim(self, lease: Any) -> bool:
        config, spec = self._config(), lease.get("spec", {}) if lease else {}
        is_ours = spec.get("holderIdentity") == self._identity
        duration = spec.get("leaseDurationSeconds", config.lease_duration)
        # A deleted Lease counts as last seen, since deleting it does not stop its holder.
        if not is_ours and self._is_held_by_another(within=duration):
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if not is_ours:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "renewTime": now,
            "leaseDurationSeconds": math.ceil(config.lease_duration),
        }
        metadata: Any = lease["metadata"] if lease else {"name": self._name}
        metadata["annotations"] = metadata.get("annotations", {}) | self._annotations()
        method, path = ("PUT", f"{self._path}/{self._name}") if lease else ("POST", self._path)
        sent_at = time.monotonic()
        async with asyncio.timeout(_patience(config)):
            body = {"metadata": metadata, "spec": spec}
            answer = await self._cluster.call(method, path, body, _NO_TIMEOUT)
        self._at_hand = msgspec.json.decode(answer)
        self._safe_until = sent_at + config.renew_deadline
        return True

    async def _vacate(self, lease: Any) -> bool:
        if not lease or lease["spec"].get("holderIdentity") != self._identity:
            return False
        lease["spec"]["holderIdentity"] = ""
        await self._cluster.call("PUT", f"{self._path}/{self._name}", lease)
        return True

    def _set_leading(self, leading: bool, why_not: str) -> None:
        if leading != self._leading:
            self._leading = leading
            log.info(
                "this replica %s", "is the leader now" if leading else f"stops leading: {why_not}"
            )
            self._on_change(leading)


def _patience(config: Config) -> float:
    """How late an answer may be. Two renewals in a row must be answered within the deadline."""
    return 0.45 * config.renew_deadline


def _too_slow(config: Config) -> str:
    return (
        f"the API server gave no answer in {_patience(config):g}s, and the Lease does not hold "
        "with a longer delay; find out what slows the server, or raise "
        "leaderElection.renewDeadline and leaderElection.leaseDuration"
    )
