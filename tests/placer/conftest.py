import asyncio
import threading
from contextlib import closing, suppress

import pytest

from nodefacts_fakes.cluster.pods import PodStatuses
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.target import Kubeconfig
from tests.support.cluster import Cluster, control_plane
from tests.support.common import eventually
from tests.support.gangs import API, JOBS, PODS


@pytest.fixture(scope="session")
def scheduling_plane(tmp_path_factory):
    # In Kubernetes 1.34, a DeviceClass can name an extended resource only behind this gate.
    with control_plane(tmp_path_factory.mktemp("scheduling"), ["DRAExtendedResource"]) as kube:
        kube.plane.start_scheduler()
        kube.plane.start_controllers("resourceclaim-controller")
        done = threading.Event()

        async def kubelets():
            async with connect(Kubeconfig(kube.plane.kubeconfig)) as api:
                running = asyncio.create_task(PodStatuses(api).run())
                await asyncio.to_thread(done.wait)
                running.cancel()
                with suppress(asyncio.CancelledError):
                    await running

        thread = threading.Thread(target=asyncio.run, args=[kubelets()])
        thread.start()
        yield kube
        done.set()
        thread.join()


@pytest.fixture
def cluster(scheduling_plane, tmp_path):
    kube = scheduling_plane
    with closing(Cluster(kube, tmp_path)) as used:
        yield used
        kube.delete(JOBS)
        for kind in ("deployments", "statefulsets", "replicasets"):
            kube.delete(f"/apis/apps/v1/namespaces/default/{kind}")
    kube.delete(f"{API}/namespaces/default/jobnetworktopologies")
    kube.delete(f"{API}/clusternetworktopologies")
    eventually(lambda: not kube.items(PODS))
