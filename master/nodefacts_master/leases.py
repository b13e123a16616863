"""Who holds a Lease now, for commands that must find the leader or must not run beside one."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from nodefacts_core.ownership import OURS
from nodefacts_master.kube.base import Cluster
from nodefacts_master.kube.watch import pages

LEASE = "nodefacts-master"
# What the leader says of itself in the Lease's annotations.
DRY_RUN = f"{OURS}dry-run"
QUERY_ADDRESS = f"{OURS}query-address"


@dataclass(frozen=True, slots=True)
class Held:
    namespace: str
    holder: str
    annotations: Mapping[str, str]


async def held_leases(cluster: Cluster, name: str, namespace: str | None = None) -> list[Held]:
    scope = f"/namespaces/{namespace}" if namespace else ""
    path = f"/apis/coordination.k8s.io/v1{scope}/leases?fieldSelector=metadata.name%3D{name}"
    held = []
    async for page, _ in pages(cluster, path):
        for lease in map(msgspec.json.decode, page):
            meta, spec = lease["metadata"], lease.get("spec", {})
            renewed = spec.get("renewTime") or spec.get("acquireTime")
            duration = timedelta(seconds=spec.get("leaseDurationSeconds", 15))
            current = not renewed or datetime.fromisoformat(renewed) + duration > datetime.now(UTC)
            if spec.get("holderIdentity") and current:
                held.append(
                    Held(meta["namespace"], spec["holderIdentity"], meta.get("annotations", {}))
                )
    return held
