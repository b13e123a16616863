"""What the API server does not let a daemon see or do, for /readyz, `status` and a metric."""

import re
import time
from dataclasses import dataclass, replace
from typing import Any

from nodefacts_runtime.kube.cluster import ApiError, Cluster, WatchSpec

# A watch that fails for a shorter time than this is a blip.
WATCH_PATIENCE = 30
# A refused request that is not repeated within this time is no longer needed.
_REFUSAL_LIFE = 120
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
# Admission and quotas answer 403 too, to one request and not to all of its kind.
_NOT_A_PERMISSION = re.compile(r"denied|exceeded quota|being terminated")
# Without these a daemon cannot do its job at all.
_VITAL = ("nodes", "nodefeaturerules", "leases", "tokenreviews", "pods")


@dataclass(frozen=True, slots=True)
class Impairment:
    """Something that a daemon needs to do, and cannot."""

    # Such as `watch nodes`.
    subject: str
    message: str
    # The rest of the work goes on, so the daemon should still be sent its agents or pods.
    partial: bool = False


@dataclass(frozen=True, slots=True)
class _Failure:
    error: ApiError
    since: float


class Access:
    """A Cluster that remembers which of its requests and watches are failing."""

    def __init__(self, cluster: Cluster) -> None:
        # Work that says by itself what it lacks, and that no label needs, takes this way.
        self.unjudged = self._cluster = cluster
        self.clock = cluster.clock
        self._requests: dict[tuple[str, str], _Failure] = {}
        self._watches: dict[str, _Failure] = {}

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
        try:
            answer = await self._cluster.call(method, path, body, timeout)
        except ApiError as error:
            if error.status == 403 and not _NOT_A_PERMISSION.search(str(error)):
                self._requests[method, _resource(path)] = _Failure(error, time.monotonic())
            raise
        if self._requests:
            self._requests.pop((method, _resource(path)), None)
        return answer

    async def follow(self, spec: WatchSpec) -> None:
        resource = _resource(spec.path)

        def on_state(error: ApiError | None) -> None:
            before = self._watches.pop(resource, None)
            if error:
                self._watches[resource] = _Failure(
                    error, before.since if before else time.monotonic()
                )
            spec.on_state(error)

        await self._cluster.follow(replace(spec, on_state=on_state))

    def is_watching(self, path: str) -> bool:
        """It is False from a watch's first failure on, before that counts as a fault."""
        return _resource(path) not in self._watches

    def faults(self) -> list[Impairment]:
        now, found = time.monotonic(), []
        for resource, failure in self._watches.items():
            if failure.error.status == 403 or now - failure.since > WATCH_PATIENCE:
                found.append(_impairment("watch", resource, failure.error))
        for (method, resource), failure in self._requests.items():
            if now - failure.since < _REFUSAL_LIFE:
                found.append(_impairment(_VERBS[method], resource, failure.error))
        return found


def _impairment(verb: str, resource: str, error: ApiError) -> Impairment:
    advice = "check the API server and the way to it"
    if error.status == 403:
        advice = "give its role the rights that this release's chart has"
    return Impairment(f"{verb} {resource}", f"{error}; {advice}", partial=resource not in _VITAL)


def _resource(path: str) -> str:
    """Returns the resource as RBAC names it, such as `nodes` or `nodes/status`."""
    parts = path.partition("?")[0].split("/")
    parts = parts[3:] if path.startswith("/api/") else parts[4:]
    if len(parts) > 2 and parts[0] == "namespaces":
        parts = parts[2:]
    # The parts are now the kind, then perhaps a name, then perhaps a subresource.
    return "/".join(parts[::2])
