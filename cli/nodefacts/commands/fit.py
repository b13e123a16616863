from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.options import PATH, option
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.syntax import is_subdomain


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
    filename: tuple[Path, ...], namespace: str | None, kubeconfig: Path | None, output: str
) -> None:
    """Say where a job would be placed now, or what would make it fit.

    The JobNetworkTopology and the ClusterNetworkTopology come from the files if they are there,
    and otherwise from the cluster. The exit status is 1 if the job does not fit.
    """
    from nodefacts.event_loop import run
    from nodefacts.inputs.objects import read_objects, workloads_in
    from nodefacts.render.terminal import show
    from nodefacts.render.topology import print_fit
    from nodefacts_core.kube.objects import Meta, Pod
    from nodefacts_core.kube.workloads import convert
    from nodefacts_core.placement.gangs import JOB_NAME, job_of
    from nodefacts_core.placement.layers import parse_cluster_topology, parse_job_topology
    from nodefacts_core.reports.fit import fit
    from nodefacts_placer.crds import CLUSTER_TOPOLOGIES, job_topology_path
    from nodefacts_runtime.kube.client import Api, connect
    from nodefacts_runtime.kube.cluster import get
    from nodefacts_runtime.kube.listing import UNFINISHED_PODS, all_nodes, each

    objects = list(read_objects(filename))
    asking = [w for w in workloads_in(objects, filename) if JOB_NAME in w.pod.metadata.labels]
    if not asking:
        raise BadInput(
            f"no pod template has the label {JOB_NAME}, so the placer would not place it; add "
            "the label, or use `nodefacts why -f`"
        )
    if len({(w.pod.metadata.labels[JOB_NAME], w.kind == "Pod" or w.title) for w in asking}) > 1:
        raise BadInput(
            f"the files hold {len(asking)} workloads that ask to be placed; give one at a time"
        )
    workload = asking[0]

    async def find(api: Api, kind: str, space: str, name: str, path: str) -> Any:
        for found, source in objects:
            meta = convert(found.get("metadata") or {}, Meta, source)
            if (found["kind"], meta.name) == (kind, name) and meta.namespace in ("", space):
                return found | {"metadata": found["metadata"] | {"namespace": space}}
        if not (
            stored := is_subdomain(name) and is_subdomain(space or name) and await get(api, path)
        ):
            advice = (
                "add it with -f" if space else "`nodefacts topology --emit koordinator` makes one"
            )
            raise BadInput(
                f"neither the files nor the cluster has the {kind} "
                f"{f'{space}/{name}'.lstrip('/')}; {advice}"
            )
        return stored

    async def work() -> dict[str, Any]:
        async with connect(kubeconfig) as api:
            ref = job_of(
                workload.pod.metadata, workload.metadata.namespace or namespace or api.namespace
            )
            job = parse_job_topology(
                await find(api, "JobNetworkTopology", *ref, job_topology_path(*ref))
            )
            cluster = await find(
                api, "ClusterNetworkTopology", "", "default", f"{CLUSTER_TOPOLOGIES}/default"
            )
            pods = [pod async for pod in each(api, UNFINISHED_PODS, Pod)]
            return fit(workload, job, parse_cluster_topology(cluster), await all_nodes(api), pods)

    view = run(work())
    show(output, view, lambda: print_fit(view))
    raise SystemExit(int(not view["fits"]))
