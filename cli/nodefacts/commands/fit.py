from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.inputs.objects import no_template, read_objects
from nodefacts.options import PATH, option
from nodefacts.render.terminal import show
from nodefacts.render.topology import print_fit
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.objects import Pod
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_core.placement.gangs import job_of
from nodefacts_core.placement.layers import parse_cluster_topology, parse_job_topology
from nodefacts_core.placement.templates import pods_of, rollout_of, templates_in
from nodefacts_core.reports.fit import FitView, gang_workloads, given_object
from nodefacts_core.reports.fit import fit as fit_gang
from nodefacts_placer.crds import CLUSTER_TOPOLOGIES, job_topology_path
from nodefacts_placer.volumes import read_volumes
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import get
from nodefacts_runtime.kube.listing import UNFINISHED_PODS, all_nodes, each, read_devices
from nodefacts_runtime.kube.target import Kubeconfig

_NOWHERE = "neither the files nor the cluster has"


@click.command()
@option(
    "-f",
    "--filename",
    type=PATH,
    multiple=True,
    required=True,
    help="Manifests, or a folder of them. - is stdin. Repeatable.",
)
@options.namespace
@options.kubeconfig
@options.output
def fit(
    filename: tuple[Path, ...], namespace: str | None, kubeconfig: Kubeconfig, output: str
) -> None:
    """Say where a job would be placed now, or what would make it fit.

    The JobNetworkTopology and the ClusterNetworkTopology come from the files if they are there,
    and otherwise from the cluster. The exit status is 1 if the job does not fit.
    """
    objects = list(read_objects(filename))
    made = [(found, one) for found, name in objects for one in templates_in(found, name)]
    if not made:
        raise no_template(filename)
    workloads = gang_workloads([one for _, one in made])
    workload, *_ = workloads
    rollouts = [rollout_of(found) for found, one in made if one in workloads]

    async def find(api: Api, kind: str, space: str, name: str, path: str) -> Any:
        found = given_object(objects, kind, space, name)
        # Names go into the request's path, so only legal ones are looked up.
        if found is None and is_subdomain(name) and is_subdomain(space or name):
            found = await get(api, path)
        if found is not None:
            return found
        if space:
            raise BadInput(f"{_NOWHERE} the {kind} {space}/{name}; add it with -f")
        advice = "`nodefacts topology --emit koordinator` makes one"
        raise BadInput(f"{_NOWHERE} the {kind} {name}; {advice}")

    async def work(api: Api) -> FitView:
        nodes = await all_nodes(api)
        default_space = workload.metadata.namespace or namespace or api.namespace
        space, name = job_of(workload.pod.metadata, default_space)
        job_object = await find(
            api, "JobNetworkTopology", space, name, job_topology_path(space, name)
        )
        job = parse_job_topology(job_object)
        path = f"{CLUSTER_TOPOLOGIES}/default"
        layers = parse_cluster_topology(
            await find(api, "ClusterNetworkTopology", "", "default", path)
        )
        pods = [pod async for pod in each(api, UNFINISHED_PODS, Pod)]
        volumes = await read_volumes(api, pods_of(workloads, default_space, job.workers))
        dra = await read_devices(api)
        return fit_gang(workloads, job, layers, nodes, pods, rollouts, volumes, default_space, dra)

    view = on_cluster(kubeconfig, work)
    show(output, view, lambda: print_fit(view))
    raise SystemExit(0 if view["fits"] else 1)
