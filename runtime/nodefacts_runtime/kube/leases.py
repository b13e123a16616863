"""Who holds a Lease now, for commands that must find the leader or must not run beside one.

The caller's clock plays no part. A Lease is timed by the API server's own stamp of its last write.
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nodefacts_core.node.ownership import OURS
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.listing import each

LEASE = "nodefacts-master"
# What the leader says of itself in the Lease's annotations.
DRY_RUN = f"{OURS}dry-run"
QUERY_ADDRESS = f"{OURS}query-address"
_LONGEST_WATCH = 20


@dataclass(frozen=True, slots=True)
class HeldLease:
    namespace: str
    holder: str
    annotations: Mapping[str, str]


async def held_leases(cluster: Cluster, name: str, namespace: str | None = None) -> list[HeldLease]:
    held = []
    async for lease in each(cluster, _path(name, namespace), dict):
        if lease.get("spec", {}).get("holderIdentity") and await _is_alive(cluster, lease):
            meta = lease["metadata"]
            holder = lease["spec"]["holderIdentity"]
            held.append(HeldLease(meta["namespace"], holder, meta.get("annotations", {})))
    return held


def _path(name: str, namespace: str | None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/coordination.k8s.io/v1{scope}/leases?fieldSelector=metadata.name%3D{name}"


async def _is_alive(cluster: Cluster, lease: Any) -> bool:
    meta, spec = lease["metadata"], lease["spec"]
    duration = spec.get("leaseDurationSeconds", 15)
    stamps = [_seconds(one["time"]) for one in meta.get("managedFields", ()) if "time" in one]
    # The stamps are rounded down to a second.
    left = max(stamps) + 1 + duration - cluster.clock.now() if stamps else duration
    if left <= 0:
        return False
    renewed = spec.get("renewTime") or spec.get("acquireTime")
    if stamps and (not renewed or _seconds(renewed) + duration > max(stamps)):
        return True
    # Either the holder's clock is slow, or an old Lease was copied here. A renewal tells which.
    path = _path(meta["name"], meta["namespace"])
    deadline = time.monotonic() + min(left, _LONGEST_WATCH)
    while time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        async for later in each(cluster, path, dict):
            if later["spec"].get("renewTime") != spec.get("renewTime"):
                return bool(later["spec"].get("holderIdentity"))
    return False


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
