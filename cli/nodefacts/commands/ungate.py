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
    """Lift all of the placer's gates, as after removing it.

    The scheduler then places those pods one by one, anywhere. Jobs that the placer had
    suspended are resumed.
    """
    jobs: list[str] = []

    async def work(api: Api) -> list[str]:
        unbound = each(api, "/api/v1/pods?fieldSelector=spec.nodeName%3D", Pod)
        pods, writes = (
            [pod async for pod in unbound if is_gated(pod)],
            Writes(api, ClusterCache()),
        )
        if not dry_run:
            pods = await writes.patch_gated(pods, patches.release)
        async for job in each(api, f"{BATCH_JOBS}?labelSelector={ROLLING_BACK}", BatchJob):
            jobs.append(f"{job.metadata.namespace}/{job.metadata.name}")
            if not dry_run:
                await writes.resume(job)
        return [f"{pod.metadata.namespace}/{pod.name}" for pod in pods]

    def print_result() -> None:
        verb = "Would lift" if dry_run else "Lifted"
        names = f": {some(pods)}" if pods else ""
        say(f"{verb} the gate of {count(len(pods), 'pod')}{names}.")
        if jobs:
            say(
                f"{'Would resume' if dry_run else 'Resumed'} {count(len(jobs), 'Job')}: "
                f"{some(jobs)}."
            )

    pods = on_cluster(kubeconfig, work)
    show(output, UngateView(dryRun=dry_run, pods=pods, jobs=jobs), print_result)
