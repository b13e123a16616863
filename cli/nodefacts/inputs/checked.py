"""What `check` reads of a cluster."""

import asyncio
import logging

from nodefacts.inputs.objects import SavedCluster
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.listing import Lister, all_nodes
from nodefacts_runtime.kube.workloads import visible_workloads

log = logging.getLogger(__name__)


async def read_checked(api: Api) -> SavedCluster:
    of_workloads, of_devices = Lister(api, api.namespace), Lister(api)
    async with asyncio.TaskGroup() as tasks:
        nodes = tasks.create_task(all_nodes(api))
        dra = tasks.create_task(of_devices.dra(["ResourceSlice"]))
        workloads = tasks.create_task(visible_workloads(of_workloads))
    if refusal := of_devices.first_refusal:
        log.warning("the GPUs of DRA are not checked, since %s", refusal)
    if refusal := of_workloads.first_refusal:
        unchecked = "some workloads are not checked"
        if not of_workloads.unseen:
            unchecked = f"only the workloads of namespace {api.namespace} are checked"
        if "daemonsets" in of_workloads.refusals:
            unchecked += ", and a Node that agent.nodeSelector leaves out is checked too"
        log.warning("%s, since %s", unchecked, refusal)
    return SavedCluster(nodes.result(), dra.result(), workloads.result())
