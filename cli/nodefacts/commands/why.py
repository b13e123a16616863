import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.inputs.objects import no_template, read_cluster, read_objects
from nodefacts.options import PATH, option
from nodefacts.render.terminal import show
from nodefacts.render.why import print_why
from nodefacts_core.base.errors import BadInput, did_you_mean
from nodefacts_core.kube.dra import DRA_KINDS
from nodefacts_core.kube.kinds import KINDS, PODLESS
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_core.kube.templates import workloads_of
from nodefacts_core.kube.workloads import Workload, workload_of
from nodefacts_core.parsing.places import title_of
from nodefacts_core.reports.why import SkippedObject, WhyViews
from nodefacts_core.reports.why import why as why_of
from nodefacts_runtime.kube.cluster import get
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@click.argument("name", metavar="[POD | KIND/NAME]", required=False)
@option(
    "-f", "--filename", type=PATH, multiple=True, help="Manifests, or a folder of them. - is stdin."
)
@options.namespace
@options.from_file
@options.kubeconfig
@options.output
def why(
    name: str | None,
    filename: tuple[Path, ...],
    namespace: str | None,
    from_file: Path | None,
    kubeconfig: Kubeconfig,
    output: str,
) -> None:
    """Show which nodes a pod matches, and what stops the others.

    It weighs nodeSelector, required node affinity, taints and resource claims, and needs no master.
    -f finds the pod templates in objects of any kind.
    The exit status is 1 if no node matches.

    \b
    nodefacts why trainer-0
    nodefacts why daemonset/nvidia-device-plugin -n gpu-operator
    nodefacts why -f job.yaml
    """
    if name and filename:
        raise BadInput("name a pod, or give -f FILE, but not both")
    if not (name or filename):
        raise BadInput("name a pod, or give -f FILE")
    manifests = list(read_objects(filename))
    skipped: list[SkippedObject] = []
    if name:
        workloads = [_fetch(name, namespace, kubeconfig)]
    else:
        workloads, skipped = _workloads_in(manifests, filename)
    kinds = DRA_KINDS if any(map(_may_use_dra, workloads)) else ()
    objects = [found for found, _ in manifests]
    nodes, dra, _ = read_cluster(from_file, kubeconfig, kinds, objects)
    views = [why_of(workload, nodes, dra) for workload in workloads]
    show(output, WhyViews(workloads=views, skipped=skipped), lambda: print_why(views, skipped))
    raise SystemExit(0 if all(view["matching"] for view in views) else 1)


def _may_use_dra(workload: Workload) -> bool:
    spec = workload.pod.spec
    return bool(spec.resource_claims) or any("/" in name for name in requests_of(spec))


def _workloads_in(
    manifests: Sequence[tuple[dict[str, Any], str]], paths: Sequence[Path]
) -> tuple[list[Workload], list[SkippedObject]]:
    workloads: list[Workload] = []
    skipped: list[SkippedObject] = []
    for found, file in manifests:
        if made := workloads_of(found, file):
            workloads += made
        else:
            title = title_of(found).lower() or f"a document of {file}"
            skipped.append({"object": title, "mayMakePods": str(found["kind"]) not in PODLESS})
    if not workloads:
        raise no_template(paths)
    for one in skipped:
        if one["mayMakePods"]:
            log.warning("%s was not weighed, since no pod template was found in it", one["object"])
    return workloads, skipped


def _fetch(reference: str, namespace: str | None, kubeconfig: Kubeconfig) -> Workload:
    # Imported here, since files alone need neither asyncio nor aiohttp.
    from nodefacts.cluster import on_cluster
    from nodefacts_runtime.kube.client import Api

    word, _, name = reference.rpartition("/")
    kinds = {
        spelling: kind
        for kind in KINDS.values()
        for spelling in (kind.name.lower(), kind.plural, kind.short)
    }
    if (kind := kinds.get(word.lower().partition(".")[0] or "pod")) is None:
        hint = did_you_mean(word, kinds) or f"; use one of {', '.join(KINDS).lower()}, or -f"
        raise BadInput(f"the kind {word!r} is not known{hint}")

    async def fetch(api: Api) -> Workload:
        space = namespace or api.namespace
        path = f"{kind.api_path}/namespaces/{space}/{kind.plural}/{name}"
        found = is_subdomain(name) and is_subdomain(space) and await get(api, path)
        if not (workload := found and workload_of(found, "the cluster")):
            raise BadInput(
                f"there is no {kind.name} {name!r} in namespace {space}; name another with -n"
            )
        return workload

    return on_cluster(kubeconfig, fetch)
