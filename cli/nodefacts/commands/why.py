from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodefacts import options
from nodefacts.options import PATH, option
from nodefacts_core.base.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from nodefacts_core.kube.workloads import Workload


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
    kubeconfig: Path | None,
    output: str,
) -> None:
    """Show which nodes a pod matches, and what stops the others.

    It weighs nodeSelector, required node affinity and taints, and needs no master.
    The exit status is 1 if no node matches.

    \b
    nodefacts why trainer-0
    nodefacts why daemonset/nvidia-device-plugin -n gpu-operator
    nodefacts why -f job.yaml
    """
    from nodefacts.inputs.objects import read_nodes, read_objects, workloads_in
    from nodefacts.render.terminal import show
    from nodefacts.render.why import print_why
    from nodefacts_core.reports.why import WhyViews, why

    if name and filename:
        raise BadInput("name a pod, or give -f FILE, but not both")
    if not (name or filename):
        raise BadInput("name a pod, or give -f FILE")
    if name:
        workloads = [_fetch(name, namespace, kubeconfig)]
    else:
        workloads = workloads_in(list(read_objects(filename)), filename)
    nodes = read_nodes(from_file, kubeconfig)
    views = [why(workload, nodes) for workload in workloads]
    show(output, WhyViews(workloads=views), lambda: print_why(views))
    raise SystemExit(0 if all(view["matching"] for view in views) else 1)


def _fetch(reference: str, namespace: str | None, kubeconfig: Path | None) -> "Workload":
    from nodefacts.event_loop import run
    from nodefacts_core.kube.kinds import KINDS
    from nodefacts_core.kube.syntax import is_subdomain
    from nodefacts_core.kube.workloads import workload_of
    from nodefacts_runtime.kube.client import connect
    from nodefacts_runtime.kube.cluster import get

    word, _, name = reference.rpartition("/")
    kinds = {
        spelling: kind
        for kind in KINDS.values()
        for spelling in (kind.name.lower(), kind.plural, kind.short)
    }
    if (kind := kinds.get(word.lower().partition(".")[0] or "pod")) is None:
        hint = did_you_mean(word, kinds) or f"; use one of {', '.join(KINDS).lower()}, or -f"
        raise BadInput(f"the kind {word!r} is not known{hint}")

    async def fetch() -> "Workload":
        async with connect(kubeconfig) as api:
            space = namespace or api.namespace
            path = f"{kind.api_path}/namespaces/{space}/{kind.plural}/{name}"
            found = is_subdomain(name) and is_subdomain(space) and await get(api, path)
        if not (workload := found and workload_of(found, "the cluster")):
            raise BadInput(
                f"there is no {kind.name} {name!r} in namespace {space}; name another with -n"
            )
        return workload

    return run(fetch())
