"""What is in use in a cluster, for the commands that count free GPUs."""

import logging
from typing import NamedTuple

from nodefacts_core.kube.dra import DraObjects
from nodefacts_core.kube.objects import Pod
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.listing import DEVICE_KINDS, UNFINISHED, Lister

log = logging.getLogger(__name__)


class Use(NamedTuple):
    # It is None for a user who may not see all that takes a GPU.
    pods: list[Pod] | None
    dra: DraObjects


async def read_use(api: Cluster) -> Use:
    lister = Lister(api)
    pods = [pod async for pod in lister.each("/api/v1", "pods", Pod, fieldSelector=UNFINISHED)]
    dra = await lister.dra(["DeviceClass"])
    if dra.classes:
        dra = await lister.dra(["DeviceClass", *DEVICE_KINDS])
    if refusal := lister.refusals.get("pods") or lister.refusals.get("resourceclaims"):
        log.warning("the number of free GPUs is not known, since %s", refusal)
        return Use(None, dra)
    if refusal := lister.first_refusal:
        log.warning("the devices of DRA are not counted, since %s", refusal)
    return Use(pods, dra)
