"""The objects of Dynamic Resource Allocation, and the devices that each node's pools offer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from nodefacts_core.base.tallies import group_by
from nodefacts_core.kube.objects import Meta, Part, Taint, Terms, Toleration
from nodefacts_core.kube.workloads import convert

T = TypeVar("T")
GPU_DRIVER = "gpu.nvidia.com"


class Attribute(Part, frozen=True):
    string: str = ""


class DeviceFields(Part, frozen=True):
    attributes: dict[str, Attribute] = {}
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    # Not empty for a partition, or for a device that can be partitioned.
    consumes_counters: tuple[Part, ...] = ()


class SliceDevice(DeviceFields, frozen=True):
    name: str = ""
    # v1beta1 has the fields here.
    basic: DeviceFields | None = None

    @property
    def fields(self) -> DeviceFields:
        return self.basic or self

    def attribute(self, name: str) -> str:
        """Finds an attribute by its name, with or without a domain."""
        found = (one for key, one in self.fields.attributes.items() if key.endswith(f"/{name}"))
        return self.fields.attributes.get(name, next(found, Attribute())).string


class PoolReference(Part, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Part, frozen=True):
    driver: str = ""
    # Empty for devices that several nodes can reach.
    node_name: str = ""
    # Those nodes. None if it is all of them.
    node_selector: Terms | None = None
    pool: PoolReference = PoolReference()
    devices: tuple[SliceDevice, ...] = ()


class ResourceSlice(Part, frozen=True):
    metadata: Meta = Meta()
    spec: SliceSpec = SliceSpec()


class Cel(Part, frozen=True):
    expression: str = ""


class DeviceSelector(Part, frozen=True):
    cel: Cel = Cel()


class ClassSpec(Part, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Part, frozen=True):
    metadata: Meta = Meta()
    spec: ClassSpec = ClassSpec()


class ExactRequest(Part, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()


class Request(ExactRequest, frozen=True):
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    @property
    def alternatives(self) -> tuple[ExactRequest, ...]:
        # v1beta1 has the fields of `exactly` in the request itself.
        return self.first_available or (self.exactly or self,)


class Requests(Part, frozen=True):
    requests: tuple[Request, ...] = ()


class ClaimSpec(Part, frozen=True):
    devices: Requests = Requests()


class AllocatedDevice(Part, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


class AllocatedDevices(Part, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Part, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: Terms | None = None


class ClaimStatus(Part, frozen=True):
    allocation: Allocation | None = None


class ResourceClaim(Part, frozen=True):
    metadata: Meta = Meta()
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(Part, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Part, frozen=True):
    metadata: Meta = Meta()
    spec: TemplateSpec = TemplateSpec()


@dataclass(frozen=True, slots=True)
class DevicePool:
    driver: str
    name: str
    # Those of the highest generation.
    devices: tuple[SliceDevice, ...]
    # False while slices of that generation are missing. The scheduler then uses none of it.
    is_complete: bool
    # Those of lower generations, whose slices are not yet deleted.
    earlier: tuple[SliceDevice, ...] = ()
    node_selector: Terms | None = None


@dataclass(frozen=True)
class DraObjects:
    slices: Sequence[ResourceSlice] = ()
    classes: Sequence[DeviceClass] = ()
    claims: Sequence[ResourceClaim] = ()
    templates: Sequence[ResourceClaimTemplate] = ()
    # The kinds of which all objects are here, so that one that is not here does not exist.
    listed: frozenset[str] = field(default_factory=frozenset)
    # The names of the templates that NVIDIA's controller will make for ComputeDomains.
    promised: frozenset[str] = field(default_factory=frozenset)

    @cached_property
    def pools(self) -> Mapping[str, list[DevicePool]]:
        """Groups the pools by node. Those that belong to no one node are under the empty name."""
        all_specs = (one.spec for one in self.slices)
        by_pool = group_by(all_specs, lambda spec: (spec.driver, spec.pool.name))
        pools: dict[str, list[DevicePool]] = {}
        for (driver, name), specs in by_pool.items():
            generation = max(spec.pool.generation for spec in specs)
            current = [spec for spec in specs if spec.pool.generation == generation]
            is_complete = len(current) >= current[0].pool.resource_slice_count
            for node in {spec.node_name for spec in current}:
                own = [spec for spec in specs if spec.node_name == node]
                devices = _devices(spec for spec in own if spec.pool.generation == generation)
                earlier = _devices(spec for spec in own if spec.pool.generation < generation)
                pool = DevicePool(driver, name, devices, is_complete, earlier, own[0].node_selector)
                pools.setdefault(node, []).append(pool)
        return pools

    @cached_property
    def claims_by_name(self) -> Mapping[str, list[ResourceClaim]]:
        return group_by(self.claims, lambda claim: claim.metadata.name)

    @cached_property
    def allocated(self) -> frozenset[AllocatedDevice]:
        allocations = (claim.status.allocation for claim in self.claims)
        return frozenset(
            msgspec.structs.replace(result, admin_access=None)
            for allocation in allocations
            if allocation
            for result in allocation.devices.results
            if not result.admin_access
        )

    def is_free(self, pool: DevicePool, device: SliceDevice) -> bool:
        held = AllocatedDevice(driver=pool.driver, pool=pool.name, device=device.name)
        return device.fields.allow_multiple_allocations or held not in self.allocated


NO_DRA = DraObjects()
# With each kind's name in the API's paths.
DRA_KINDS = {
    "ResourceSlice": "resourceslices",
    "DeviceClass": "deviceclasses",
    "ResourceClaim": "resourceclaims",
    "ResourceClaimTemplate": "resourceclaimtemplates",
}


def dra_objects(objects: Sequence[dict[str, Any]], listed: Iterable[str], where: str) -> DraObjects:
    def of_kind(kind: type[T]) -> list[T]:
        named = (one for one in objects if one["kind"] == kind.__name__)
        return [convert(one, kind, f"{where}: a {kind.__name__}") for one in named]

    return DraObjects(
        of_kind(ResourceSlice),
        of_kind(DeviceClass),
        of_kind(ResourceClaim),
        of_kind(ResourceClaimTemplate),
        frozenset(listed),
        frozenset(filter(None, map(_promised_template, objects))),
    )


def _promised_template(found: dict[str, Any]) -> str:
    match found:
        case {
            "kind": "ComputeDomain",
            "spec": {"channel": {"resourceClaimTemplate": {"name": name}}},
        }:
            return str(name)
        case _:
            return ""


def _devices(specs: Iterable[SliceSpec]) -> tuple[SliceDevice, ...]:
    return tuple(device for spec in specs for device in spec.devices)
