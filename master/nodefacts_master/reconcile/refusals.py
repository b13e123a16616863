"""Finding which keys of a patch the API server refuses, so that the others can be written.

An admission policy's message need not name the key, so parts of the patch are tried as dry runs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.planning.plan import Deferral, DeferredBy, plan
from nodefacts_core.reconcile.review import Review
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import patch_node
from nodefacts_runtime.kube.patches import Patch, patches

# What admission, RBAC and validation answer. A webhook that is down gives 500, and is retried.
REFUSED = (400, 403, 422)
_MOST_TRIALS = 256


class Refusals:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # What one node was refused, the next will be too, so those keys are tried apart.
        self._suspects: Collection[OutputKey] = ()

    async def isolate(self, review: Review) -> dict[OutputKey, str]:
        """The refused keys of a plan, each with the API server's message. May raise ApiError."""
        trials, keys = _Trials(self._cluster, review), review.plan.changes.keys()
        if await trials.refusal([]):
            return {}
        await trials.sift(sorted(keys - self._suspects))
        await trials.sift(sorted(keys & self._suspects))
        self._suspects = set(trials.refused)
        return trials.refused


@dataclass
class _Trials:
    cluster: Cluster
    review: Review
    accepted: list[OutputKey] = field(default_factory=list)
    refused: dict[OutputKey, str] = field(default_factory=dict)
    count: int = 0

    async def sift(self, keys: Sequence[OutputKey]) -> None:
        if not keys:
            return
        message = await self.refusal([*self.accepted, *keys])
        if not message:
            self.accepted += keys
        elif len(keys) == 1 or self.count >= _MOST_TRIALS:
            self.refused |= dict.fromkeys(keys, message)
        else:
            await self.sift(keys[: len(keys) // 2])
            await self.sift(keys[len(keys) // 2 :])

    async def refusal(self, keys: Collection[OutputKey]) -> str:
        """Says why a patch with only these changes is refused, if it is."""
        review, node = self.review, self.review.plan.node
        left_out = (
            Deferral(key, DeferredBy.REFUSAL, "") for key in review.plan.changes.keys() - keys
        )
        part = plan(review.desired, (*review.deferrals, *left_out))
        self.count += 1
        try:
            for patch in patches(part) or [Patch({"metadata": {"uid": node.uid}})]:
                await patch_node(self.cluster, node.name, patch, dry_run=True)
        except ApiError as error:
            if error.status not in REFUSED:
                raise
            return str(error)
        return ""
