"""Reading the ledger, and the Nodes that show where each card is now."""

import asyncio
import logging
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from nodefacts_core.base.errors import Failure
from nodefacts_core.base.text import count
from nodefacts_core.health.record import Record, read_record
from nodefacts_core.kube.rights import missing_right
from nodefacts_core.ledger.episode import PATH, Episode, read_episode
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster
from nodefacts_runtime.kube.watch import all_quickly

log = logging.getLogger(__name__)


class Ledger(NamedTuple):
    episodes: list[Episode]
    # Each Node's record, by its name. It is None for a user who may not list Nodes.
    records: dict[str, Record | None] | None
    now: float


class _Metadata(msgspec.Struct):
    name: str
    annotations: dict[str, str] = {}


class _Node(msgspec.Struct):
    metadata: _Metadata


async def read_ledger(api: Cluster, node: str, selector: str) -> Ledger:
    """The Nodes are only the named one, or those that match."""
    async with asyncio.TaskGroup() as tasks:
        episodes = tasks.create_task(_episodes(api))
        records = tasks.create_task(_records(api, node, selector))
    if records.result() is None:
        log.warning("cards that have moved are not shown, since %s", missing_right("list", "nodes"))
    return Ledger(episodes.result(), records.result(), api.clock.now())


async def _episodes(api: Cluster) -> list[Episode]:
    try:
        found = list(map(read_episode, await all_quickly(api, PATH)))
    except ApiError as error:
        if error.status == 404:
            raise Failure(
                "this cluster has no ledger, since the CRD hardwarefaults.nodefacts.io is not "
                "installed; upgrade the chart. `nodefacts health` shows the open faults"
            ) from None
        raise
    episodes = [one for one in found if one]
    if unread := len(found) - len(episodes):
        log.warning(
            "left out %s that cannot be read, perhaps because of a hand edit",
            count(unread, "HardwareFault"),
        )
    return episodes


async def _records(api: Cluster, node: str, selector: str) -> dict[str, Record | None] | None:
    query = {"labelSelector": selector, "fieldSelector": node and f"metadata.name={node}"}
    decoder = msgspec.json.Decoder(_Node)
    try:
        listed = await all_quickly(api, f"{NODES}?{urlencode(query)}")
        nodes = [decoder.decode(item).metadata for item in listed]
    except ApiError as error:
        if error.status != 403 or selector:
            raise
        return None
    return {one.name: read_record(one.annotations.get(HEALTH_RECORD)) for one in nodes}
