"""Faults between the GPUs that a Node's labels describe and those that it offers to pods."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from nodefacts_core.base.text import integer
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.reports.gpu_account import GpuAccount


def is_for_guests(node: SchedulableNode) -> bool:
    return node.labels.get(f"{GPU}.workload.config", "").startswith("vm-")


def mig_invalid(node: SchedulableNode) -> Iterator[str]:
    if (product := node.labels.get(f"{GPU}.product", "")).endswith("MIG-INVALID"):
        yield f"gpu.product is {product}"


@lru_cache(maxsize=256)
def _counted_resources(keys: tuple[str, ...]) -> list[str]:
    counts = (key for key in keys if key.endswith(".count"))
    prefixes = (f"{GPU}.count", f"{NVIDIA}mig-")
    return sorted(key.removesuffix(".count") for key in counts if key.startswith(prefixes))


@dataclass(frozen=True, slots=True)
class _Offer:
    """One resource, as the labels describe it and as the device plugin offers it."""

    resource: str
    devices: int
    replicas: int
    allocatable: int | None
    # gpu.count includes the GPUs that are split by MIG, and leaves out a second model.
    may_be_fewer: bool
    may_be_more: bool


def _offers(node: SchedulableNode) -> Iterator[_Offer]:
    labels = node.labels
    has_no_driver = labels.get(f"{NVIDIA}cuda.driver-version.major") == "unknown"
    if has_no_driver or is_for_guests(node) or any(mig_invalid(node)):
        return
    resources = _counted_resources(tuple(labels))
    for resource in resources:
        devices = integer(labels[f"{resource}.count"])
        replicas = integer(labels.get(f"{resource}.replicas", "1"))
        if devices and replicas:
            yield _Offer(
                resource,
                devices,
                replicas,
                offered(node, resource),
                may_be_fewer=resource == GPU and len(resources) > 1,
                may_be_more=resource == GPU and labels.get(f"{FEATURE}gpu-mixed") == "true",
            )


def _offers_by_plugin(account: GpuAccount) -> Iterator[_Offer]:
    """A node whose GPUs the DRA driver offers in the device plugin's place has no such offer."""
    if not account.pools or account.from_plugin:
        yield from _offers(account.node)


def not_allocatable(account: GpuAccount) -> Iterator[str]:
    for offer in _offers_by_plugin(account):
        if offer.allocatable is None and not offer.may_be_fewer:
            yield f"the node does not offer {offer.resource}"


def allocatable_mismatch(account: GpuAccount) -> Iterator[str]:
    for offer in _offers_by_plugin(account):
        if offer.allocatable is None:
            continue
        expected = offer.devices * offer.replicas
        too_few = offer.allocatable < expected and not offer.may_be_fewer
        too_many = offer.allocatable > expected and not offer.may_be_more
        if too_few or too_many:
            count = f"{offer.resource.removeprefix(NVIDIA)}.count {offer.devices}"
            labelled = f"{count} x replicas {offer.replicas} is {expected}"
            yield f"{labelled}, but {offer.allocatable} are allocatable"


def offered(node: SchedulableNode, resource: str) -> int | None:
    allocatable = node.status.allocatable
    amounts = [allocatable[n] for n in (resource, f"{resource}.shared") if n in allocatable]
    return sum(map(thousandths, amounts)) // UNIT if amounts else None


def not_in_slices(account: GpuAccount) -> Iterator[str]:
    if account.is_short:
        named = account.missing()
        yield f"{account}: the ResourceSlices lack {', '.join(named) or 'a GPU'}"


def offered_twice(account: GpuAccount) -> Iterator[str]:
    if account.devices and account.from_plugin:
        yield f"{account}: the device plugin offers {', '.join(account.from_plugin)} too"


def tainted(account: GpuAccount, effects: Collection[str]) -> Iterator[str]:
    for device in account.devices:
        for taint in device.fields.taints:
            if taint.effect in effects:
                name = " ".join(filter(None, (device.name, device.attribute("uuid"))))
                yield f"{name} has the taint {taint}"
