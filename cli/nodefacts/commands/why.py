import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.inputs.objects import SavedCluster, no_template, read_objects, read_saved
from nodefacts.options import PATH, option
from nodefacts.render.terminal import show
from nodefacts.render.why import print_unsuited, print_why
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.kinds import PODLESS
from nodefacts_core.kube.templates import workloads_of
from nodefacts_core.parsing.places import title_of
from nodefacts_core.reports.unsuited import UnsuitedView, unsuited
from nodefacts_core.reports.why import SkippedObject, WhyView, WhyViews, is_waiting
from nodefacts_core.reports.why import why as why_of
from nodefacts_core.waiting.roster import LiveWorkload, by_itself
from nodefacts_core.waiting.supply import Supply, resources_wanted, supply_of, with_unstated
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@click.argument("name", metavar="[POD | KIND/NAME]", required=False)
@option(
    "-f", "--filename", type=PATH, multiple=True, help="Manifests, or a folder of them. - is stdin."
)
@option(
    "-A",
    "--all-namespaces",
    is_flag=True,
    help="List every workload and Pending pod that no node suits, by cause.",
)
@options.namespace
@options.from_file
@options.kubeconfig
@options.output
def why(
    name: str | None,
    filename: tuple[Path, ...],
    all_namespaces: bool,
    namespace: str | None,
    from_file: Path | None,
    kubeconfig: Kubeconfig,
    output: str,
) -> None:
    """Say why a pod waits, or which nodes it could run on.

    It checks selectors, taints, resources, claims and free room, and needs no master. If you lack
    the rights to list Nodes, it quotes the scheduler. -f finds the pod templates in objects of any
    kind. The exit status is 1 if no node suits, if a pod waits for room, or if the scheduler has
    refused a pod.

    \b
    nodefacts why trainer-0
    nodefacts why deployment/serve -n inference
    nodefacts why -f job.yaml
    nodefacts why -A
    """
    if name and filename:
        raise BadInput("name a pod, or give -f FILE, but not both")
    if all_namespaces:
        if name or filename:
            raise BadInput("-A is about every workload; give it without a name and without -f")
        view = _of_all(namespace, from_file, kubeconfig)
        show(output, view, lambda: print_unsuited(view))
        raise SystemExit(1 if any(cause["isFault"] for cause in view["causes"]) else 0)
    skipped: list[SkippedObject] = []
    if name:
        views = [_of_named(name, namespace, from_file, kubeconfig)]
    elif filename:
        manifests = list(read_objects(filename))
        workloads, skipped = _workloads_in(manifests, filename)
        objects = [found for found, _ in manifests]
        views = _of_manifests(workloads, objects, namespace, from_file, kubeconfig)
    else:
        raise BadInput("name a pod, or give -f FILE, or -A for every workload that no node suits")
    show(output, WhyViews(workloads=views, skipped=skipped), lambda: print_why(views, skipped))
    raise SystemExit(1 if any(map(is_waiting, views)) else 0)


def _of_all(namespace: str | None, from_file: Path | None, kubeconfig: Kubeconfig) -> UnsuitedView:
    if from_file:
        saved = read_saved(from_file)
        if not saved.workloads:
            raise BadInput(
                f"{from_file} holds no workload; make it with "
                "`kubectl get nodes,deploy,sts,ds,jobs,cronjobs,pods -A -o json`"
            )
        return unsuited(saved.workloads, _supply_in(saved, saved.workloads))
    # These are imported here and below, since files alone need neither asyncio nor aiohttp.
    from nodefacts.cluster import on_cluster
    from nodefacts.inputs.waiting import why_of_all

    return on_cluster(kubeconfig, lambda api: why_of_all(api, namespace or api.namespace))


def _of_named(
    reference: str, namespace: str | None, from_file: Path | None, kubeconfig: Kubeconfig
) -> WhyView:
    from nodefacts.cluster import on_cluster
    from nodefacts.inputs.waiting import kind_and_name, read_named, why_of_one
    from nodefacts_runtime.kube.client import Api

    kind, name = kind_and_name(reference)

    async def work(api: Api) -> WhyView:
        live = await read_named(api, kind, name, namespace or api.namespace)
        if from_file:
            return why_of(live, _supply_in(read_saved(from_file), [live]))
        return await why_of_one(api, live)

    return on_cluster(kubeconfig, work)


def _of_manifests(
    workloads: Sequence[LiveWorkload],
    manifests: Sequence[dict[str, Any]],
    namespace: str | None,
    from_file: Path | None,
    kubeconfig: Kubeconfig,
) -> list[WhyView]:
    if from_file:
        supply = _supply_in(read_saved(from_file, manifests), workloads)
        return [why_of(live, supply) for live in workloads]
    from nodefacts.cluster import on_cluster
    from nodefacts.inputs.waiting import why_on
    from nodefacts_runtime.kube.client import Api
    from nodefacts_runtime.kube.listing import all_nodes

    async def work(api: Api) -> list[WhyView]:
        own = workloads[0].workload.metadata.namespace or namespace or api.namespace
        return await why_on(api, await all_nodes(api), workloads, own, manifests)

    return on_cluster(kubeconfig, work)


def _supply_in(saved: SavedCluster, workloads: Sequence[LiveWorkload]) -> Supply:
    nodes = with_unstated(saved.nodes, workloads)
    return supply_of(nodes, saved.dra, resources_wanted(workloads), saved.pods)


def _workloads_in(
    manifests: Sequence[tuple[dict[str, Any], str]], paths: Sequence[Path]
) -> tuple[list[LiveWorkload], list[SkippedObject]]:
    workloads: list[LiveWorkload] = []
    skipped: list[SkippedObject] = []
    for found, file in manifests:
        if made := workloads_of(found, file):
            workloads += map(by_itself, made)
        else:
            title = title_of(found).lower() or f"a document of {file}"
            skipped.append({"object": title, "mayMakePods": str(found["kind"]) not in PODLESS})
    if not workloads:
        raise no_template(paths)
    for one in skipped:
        if one["mayMakePods"]:
            log.warning("%s was not checked, since no pod template was found in it", one["object"])
    return workloads, skipped
