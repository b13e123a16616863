"""Deleting our NodeResourceTopology objects, since stale ones would mislead a scheduler."""

import logging

from nodefacts_core.base.text import count
from nodefacts_core.numa.objects import GROUP, KIND, MANAGED_BY, PATH, US, VERSION
from nodefacts_runtime.kube.cluster import ApiError, Cluster, get
from nodefacts_runtime.kube.listing import each

log = logging.getLogger(__name__)

_OURS = f"{PATH}?labelSelector={MANAGED_BY}%3D{US}"
# The API server deletes the objects one by one before it answers.
_TIMEOUT = 600


async def prune_topologies(cluster: Cluster, dry_run: bool) -> None:
    if await get(cluster, f"/apis/{GROUP}/{VERSION}") is None:
        return
    try:
        number = len([None async for _ in each(cluster, _OURS, dict)])
        if number and not dry_run:
            await cluster.call("DELETE", _OURS, timeout=_TIMEOUT)
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("any %s objects of nodefacts stay, since %s", KIND, error)
        return
    if number:
        objects = count(number, f"{KIND} object")
        log.info("%s %s", "would delete" if dry_run else "deleted", objects)
