import asyncio
import threading
from contextlib import closing, suppress

import pytest

from nodefacts_fakes.cluster.pods import PodStatuses
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.target import Kubeconfig
from tests.support.cluster import Cluster, control_plane
from tests.support.machines import Box


@pytest.fixture
def box(tmp_path):
    """Makes a shipped fake machine as files that a test can change."""
    return lambda machine, name="node": Box(tmp_path / "machines" / name, machine, name)


@pytest.fixture
def file(tmp_path):
    def write(content, name="file.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as kube:
        yield kube


@pytest.fixture(scope="session")
def scheduling_plane(tmp_path_factory):
    # In Kubernetes 1.34, a DeviceClass can name an extended resource only behind this gate.
    with control_plane(tmp_path_factory.mktemp("scheduling"), ["DRAExtendedResource"]) as kube:
        kube.plane.start_scheduler()
        kube.plane.start_controllers(
            "resourceclaim-controller", "clusterrole-aggregation-controller"
        )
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
def cluster(shared_plane, tmp_path):
    """Fails the test if a process prints a traceback, or the API server refuses it a right."""
    with closing(Cluster(shared_plane, tmp_path)) as used:
        yield used


@pytest.fixture
def kube(cluster):
    return cluster.kube
