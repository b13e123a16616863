"""Whether a node can give a pod the devices that its resource claims ask for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nodefacts_core.base.errors import did_you_mean
from nodefacts_core.kube.constraints import terms_obstacle, tolerates
from nodefacts_core.kube.dra import (
    Allocation,
    ClaimSpec,
    DeviceClass,
    DevicePool,
    DraObjects,
    ExactRequest,
    Request,
    SliceDevice,
)
from nodefacts_core.kube.objects import Meta, PodClaim, PodSpec, SchedulableNode
from nodefacts_core.kube.workloads import Workload

# CEL is not evaluated. These two terms are read from a class, to know which devices to count.
_DRIVER = re.compile(r"""device\.driver\s*==\s*["'](?P<value>[^"']+)["']""")
_TYPE = re.compile(r"""\]\s*\.type\s*==\s*["'](?P<value>[^"']+)["']""")


@dataclass(slots=True)
class Claims:
    """What one pod's claims come to."""

    dra: DraObjects
    # Devices count as free even if they are allocated.
    as_if_idle: bool = False
    requests: list[Request] = field(default_factory=list)
    allocations: dict[str, Allocation] = field(default_factory=dict)
    # Objects that the claims name, and that do not exist.
    missing: list[str] = field(default_factory=list)
    # False if some object could not be looked up.
    is_known: bool = True

    def obstacle(self, node: SchedulableNode) -> str | None:
        if self.missing:
            return self.missing[0]
        for name, allocation in self.allocations.items():
            if reason := _elsewhere(name, allocation, node):
                return reason
        # Requests for one class add up, since no two get the same device.
        taken: Counter[str] = Counter()
        for request in self.requests:
            reasons = {one: self._shortage(one, node, taken) for one in request.alternatives}
            served = next((one for one, reason in reasons.items() if not reason), None)
            if served is None:
                return "; ".join(dict.fromkeys(reasons.values()))
            if not served.admin_access:
                taken[served.device_class_name] += served.count
        return None

    def _shortage(self, request: ExactRequest, node: SchedulableNode, taken: Counter[str]) -> str:
        name = request.device_class_name
        if (device_class := _class_named(name, self.dra)) is None:
            return f"there is no DeviceClass {name}" if "DeviceClass" in self.dra.listed else ""
        if "ResourceSlice" not in self.dra.listed:
            return ""
        offered = list(devices_of(device_class, node, self.dra))
        if not offered:
            return f"no ResourceSlice offers the node a device of class {name}"
        offered = [(pool, device) for pool, device in offered if pool.is_complete]
        if not offered:
            return f"the node's pool for class {name} lacks some of its ResourceSlices"
        usable = [(pool, one) for pool, one in offered if not _is_tainted(one, request)]
        takes_any = request.admin_access or self.as_if_idle
        free = [one for pool, one in usable if takes_any or self.dra.is_free(pool, one)]
        needed = len(offered) if request.allocation_mode == "All" else request.count + taken[name]
        if len(free) >= needed:
            return ""
        return (
            f"the claim needs {needed} of class {name}, and {len(free)} of {len(offered)} are "
            f"free: {len(usable) - len(free)} allocated, {len(offered) - len(usable)} tainted"
        )


def claims_of(workload: Workload, dra: DraObjects, as_if_idle: bool = False) -> Claims:
    claims, pod = Claims(dra, as_if_idle), workload.pod
    made = {one.name: one for one in pod.status.resource_claim_statuses if one.resource_claim_name}
    for reference in pod.spec.resource_claims:
        if spec := _follow(made.get(reference.name, reference), workload.metadata, claims):
            claims.requests += spec.devices.requests
    for request in claims.requests:
        names = [one.device_class_name for one in request.alternatives]
        if any(_class_named(name, dra) for name in names):
            continue
        if "DeviceClass" in dra.listed:
            hint = did_you_mean(names[0], (one.metadata.name for one in dra.classes))
            claims.missing.append(f"there is no DeviceClass {names[0]}{hint}")
        else:
            claims.is_known = False
    if claims.requests and "ResourceSlice" not in dra.listed:
        claims.is_known = False
    return claims


def _follow(reference: PodClaim, owner: Meta, claims: Claims) -> ClaimSpec | None:
    """Returns the spec that is still to be allocated. Anything else is noted in `claims`."""
    dra = claims.dra
    if name := reference.resource_claim_name:
        kind = "ResourceClaim"
        # The last is taken, since a manifest's objects come before the cluster's.
        for claim in reversed(dra.claims_by_name.get(name, ())):
            if _is_named(claim.metadata, name, owner):
                if not claim.status.allocation:
                    return claim.spec
                claims.allocations[name] = claim.status.allocation
                return None
    else:
        kind, name = "ResourceClaimTemplate", reference.resource_claim_template_name
        for template in dra.templates:
            if _is_named(template.metadata, name, owner):
                return template.spec.spec
    if kind in dra.listed and name not in dra.promised:
        claims.missing.append(f"there is no {kind} {name}")
    else:
        claims.is_known = False
    return None


def _is_named(metadata: Meta, name: str, owner: Meta) -> bool:
    # A manifest need not name its namespace.
    namespaces = {metadata.namespace, owner.namespace} - {""}
    return metadata.name == name and len(namespaces) <= 1


def _class_named(name: str, dra: DraObjects) -> DeviceClass | None:
    return next((one for one in dra.classes if one.metadata.name == name), None)


def devices_of(
    device_class: DeviceClass, node: SchedulableNode, dra: DraObjects
) -> Iterator[tuple[DevicePool, SliceDevice]]:
    """The devices within a node's reach that the class may select."""
    expressions = [one.cel.expression for one in device_class.spec.selectors]
    driver, kind = _required(_DRIVER, expressions), _required(_TYPE, expressions)
    for pool in (*dra.pools.get(node.name, ()), *dra.pools.get("", ())):
        if driver in ("", pool.driver) and not terms_obstacle(pool.node_selector, node):
            yield from ((pool, one) for one in pool.devices if kind in ("", one.attribute("type")))


def _required(term: re.Pattern[str], expressions: Sequence[str]) -> str:
    """The value that a term demands. Under an `or`, a `not` or a condition it demands nothing."""
    for expression in expressions:
        if (found := term.search(expression)) and not re.search(r"\|\||!(?!=)|\?", expression):
            return found["value"]
    return ""


def _is_tainted(device: SliceDevice, request: ExactRequest) -> bool:
    tolerant = PodSpec(tolerations=request.tolerations)
    return any(
        taint.effect in ("NoSchedule", "NoExecute") and not tolerates(tolerant, taint)
        for taint in device.fields.taints
    )


def _elsewhere(claim: str, allocation: Allocation, node: SchedulableNode) -> str | None:
    if (terms := allocation.node_selector) is None or not terms_obstacle(terms, node):
        return None
    fields = (one for term in terms.node_selector_terms for one in term.match_fields)
    homes = ", ".join(name for one in fields for name in one.values)
    return f"the claim {claim} is allocated on {homes or 'other nodes'}"
