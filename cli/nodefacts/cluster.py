"""Running a command's work on a connection to the API server."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from nodefacts.event_loop import run
from nodefacts_runtime.kube.client import Api, connect
from nodefacts_runtime.kube.target import Kubeconfig

T = TypeVar("T")


def on_cluster(kubeconfig: Kubeconfig, work: Callable[[Api], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connect(kubeconfig) as api:
            return await work(api)

    return run(connected())
