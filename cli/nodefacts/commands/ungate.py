import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.render.terminal import say, show
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.objects import BatchJob, Pod
from nodefacts_core.placement import patches
from nodefacts_core.placement.gangs import ROLLING_BACK, is_gated
from nodefacts_core.reports.views import UngateView
from nodefacts_placer.cache import BATCH_JOBS, ClusterCache
from nodefacts_placer.writes import Writes
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.listing import each
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.dry_run
@options.kubeconfig
@options.output
def ungate(dry_run: bool, kubeconfig: Kubeconfig, output: str) -> None:
    """Remove the placer's scheduling gates from all pods.

    The scheduler then places those pods one by one, anywhere. Jobs that the placer had
    suspended are resumed.
    """
    view = on_cluster(kubeconfig, lambda api: _lift_gates(api, dry_run))
    show(output, view, lambda: _print(view))


async def _lift_gates(api: Api, dry_run: bool) -> UngateView:
    writes = Writes(api, ClusterCache())
    unbound = each(api, "/api/v1/pods?fieldSelector=spec.nodeName%3D", Pod)
    pods = [pod async for pod in unbound if is_gated(pod)]
    if not dry_run:
        pods = await writes.patch_gated(pods, patches.release)
    jobs = []
    async for job in each(api, f"{BATCH_JOBS}?labelSelector={ROLLING_BACK}", BatchJob):
        jobs.append(f"{job.metadata.namespace}/{job.metadata.name}")
        if not dry_run:
            await writes.resume(job)
    names = [f"{pod.metadata.namespace}/{pod.name}" for pod in pods]
    return UngateView(dryRun=dry_run, pods=names, jobs=jobs)


def _print(view: UngateView) -> None:
    pods, jobs = view["pods"], view["jobs"]
    lifted, resumed = ("Would lift", "Would resume") if view["dryRun"] else ("Lifted", "Resumed")
    names = f": {some(pods)}" if pods else ""
    say(f"{lifted} the gate of {count(len(pods), 'pod')}{names}.")
    if jobs:
        say(f"{resumed} {count(len(jobs), 'Job')}: {some(jobs)}.")
