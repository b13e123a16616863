"""Running a command's work on a connection to the API server."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from nodefacts.event_loop import run
from nodefacts_core.kube.rights import in_a_sentence
from nodefacts_runtime.kube.client import Api, connect
from nodefacts_runtime.kube.target import Kubeconfig

T = TypeVar("T")


def on_cluster(kubeconfig: Kubeconfig, work: Callable[[Api], Awaitable[T]]) -> T:
    return run(connected(kubeconfig, work))


async def connected(kubeconfig: Kubeconfig, work: Callable[[Api], Awaitable[T]]) -> T:
    """A person runs the command, so each refusal names the role to ask for."""
    async with connect(kubeconfig, in_a_sentence) as api:
        return await work(api)
