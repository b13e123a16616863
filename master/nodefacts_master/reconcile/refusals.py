"""Finding which keys of a patch the API server refuses, so that the others can be written.

An admission policy's message need not name the key, so parts of the patch are tried as dry runs.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.planning.plan import Patch, plan
from nodefacts_master.reconcile.planner import Draft
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import patch_node

# What admission, RBAC and validation answer. A webhook that is down gives 500, and is retried.
REFUSED = (400, 403, 422)
FIRST_RETRY, LAST_RETRY = 5.0, 60.0
_MOST_TRIALS = 256


@dataclass(frozen=True, slots=True)
class _Refusal:
    value: str | None
    message: str
    pause: float
    until: float


class Refusals:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._refused: dict[str, dict[OutputKey, _Refusal]] = {}
        # What one node was refused, the next will be too, so those keys are tried apart.
        self._suspects: Collection[OutputKey] = ()

    def forget(self, name: str) -> None:
        self._refused.pop(name, None)

    def review(self, draft: Draft) -> float | None:
        """Leave out of the draft what was refused a moment ago. Returns when to try it again."""
        name, changes, now = draft.plan.node.name, draft.plan.changes, time.monotonic()
        if name not in self._refused:
            return None
        still_wanted = {
            key: refusal
            for key, refusal in self._refused.pop(name).items()
            if key in changes and changes[key] == refusal.value
        }
        if still_wanted:
            self._refused[name] = still_wanted
        waiting = [key for key, refusal in still_wanted.items() if refusal.until > now]
        self._mark(draft, waiting)
        return min((still_wanted[key].until - now for key in waiting), default=None)

    def preview(self, draft: Draft) -> None:
        self._mark(draft, self._refused.get(draft.plan.node.name, {}).keys() & draft.plan.changes)

    async def isolate(self, draft: Draft) -> bool:
        """Find the refused keys of a draft. False if no key is to blame. May raise ApiError."""
        name, changes = draft.plan.node.name, draft.plan.changes
        trials = _Trials(self._cluster, draft)
        if not changes or await trials.refusal([]):
            return False
        await trials.sift(sorted(changes.keys() - self._suspects))
        await trials.sift(sorted(changes.keys() & self._suspects))
        known = self._refused.setdefault(name, {})
        now = time.monotonic()
        for key, message in trials.refused.items():
            pause = min(2 * known[key].pause, LAST_RETRY) if key in known else FIRST_RETRY
            known[key] = _Refusal(changes[key], message, pause, now + pause)
        self._suspects = set(trials.refused)
        return bool(trials.refused)

    def _mark(self, draft: Draft, keys: Collection[OutputKey]) -> None:
        for key in sorted(keys):
            kind, name = key
            message = self._refused[draft.plan.node.name][key].message
            why = f"the {kind.noun} is refused and will be tried again: {message}"
            draft.wanted.defer(key, why)
            draft.wanted.problems.append(Problem(name, why))
        if keys:
            draft.replan()


@dataclass
class _Trials:
    cluster: Cluster
    draft: Draft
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
        """Why a patch with only these changes is refused. Empty if it is not."""
        wanted, node = self.draft.wanted, self.draft.plan.node
        left_out = dict.fromkeys(self.draft.plan.changes.keys() - set(keys), "")
        part = replace(wanted, deferred=wanted.deferred | left_out)
        patches = plan(part, self.draft.policy.config.allow_overwrite).patches()
        self.count += 1
        try:
            for patch in patches or [Patch({"metadata": {"uid": node.uid}})]:
                await patch_node(self.cluster, node.name, patch, dry_run=True)
        except ApiError as error:
            if error.status not in REFUSED:
                raise
            return str(error)
        return ""
