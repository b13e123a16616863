"""The episodes that one Node's record names, and the writes that bring the ledger in line."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.model import Facts
from nodefacts_core.fleet.inventory import Inventory
from nodefacts_core.fleet.member import Member
from nodefacts_core.health.checks import Component, Level
from nodefacts_core.health.faults import Fault, distinct
from nodefacts_core.health.record import Ending, Record, read_record
from nodefacts_core.health.sections import boot_of, log_events
from nodefacts_core.health.xids import PROGRAM_XIDS
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.ledger.episode import (
    MOST_EVIDENCE,
    MOST_PODS,
    Card,
    Episode,
    Metadata,
    Spec,
    Status,
    Versions,
    closed,
    updated,
)
from nodefacts_core.node.model import CLIQUE, LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_core.planning.policy import Policy

# An episode that ended longer ago than this is not written late. Its object may have been deleted.
_LATEST_ENTRY = 24 * 3600
_LONGEST_TEXT = 300


class Scene(NamedTuple):
    """What the master knows of a node. It has no facts before the agent has reported."""

    node: LabelledNode
    facts: Facts
    policy: Policy
    # The pods that were on each episode's device, by its id in the record.
    pods: Mapping[str, Sequence[str]] = {}
    pods_unknown: str = ""


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def name_of(node: str, fault: Fault) -> str:
    """Every master gives an episode this name, so a retry or a failover makes no twin."""
    mark = hashlib.sha256(f"{node} {fault.episode}".encode()).hexdigest()[:10]
    return f"{node[:200].rstrip('.-')}.{fault.check}.{mark}"


def episodes_of(scene: Scene) -> list[Episode]:
    """Returns those that the Node's record has as open, and as lately ended."""
    record = read_record(scene.node.annotations.get(HEALTH_RECORD))
    if record is None:
        return []
    found = []
    for ended in record.ended:
        # The node's present facts and versions may be from after the repair.
        past = scene._replace(node=LabelledNode(scene.node.name), facts=Facts())
        # The card that is now in the place of one that was never read may be its replacement.
        devices = record.devices if ended.fault.uuid else {}
        episode = _episode(ended.fault, replace(record, boot=ended.boot, devices=devices), past)
        place = _place_of(ended.fault, scene)
        episode = replace(episode, spec=replace(episode.spec, **place._asdict()))
        found.append(closed(episode, as_time(ended.at), ended.why))
    faults = distinct(one for one in record.faults if one.episode)
    return [*found, *(_episode(fault, record, scene) for fault in faults)]


def _episode(fault: Fault, record: Record, scene: Scene) -> Episode:
    level = scene.policy.tuning.level_of(fault)
    place = _place_of(fault, scene)
    spec = Spec(
        node=scene.node.name,
        check=fault.check,
        level=(fault.level if level is Level.IGNORE else level).value,
        remedy=fault.remedy.value,
        opened_at=as_time(fault.since),
        detail=fault.detail[:_LONGEST_TEXT],
        xid=fault.code if fault.check == "xid" and 0 < fault.code < 2**31 else 0,
        devices=(card_of(fault, record, scene.facts),),
        evidence=_evidence(fault, record, scene.facts),
        versions=_versions(fault, record, scene),
        machine=record.machine.product,
        boot=record.boot,
        nvlink_domain=place.nvlink_domain,
        switch=place.switch,
    )
    pods = tuple(scene.pods.get(fault.episode, ()))[:MOST_PODS]
    may_have_pods = fault.component in (Component.GPU, Component.NVSWITCH) and not pods
    status = Status(
        fault.state.value, pods=pods, pods_unknown=scene.pods_unknown if may_have_pods else ""
    )
    return Episode(Metadata(name_of(scene.node.name, fault)), spec, status)


def card_of(fault: Fault, record: Record, facts: Facts) -> Card:
    device = record.device_of(fault)
    models = {gpu.address: gpu.model for gpu in gpus_of(facts)}
    models |= {
        one.get("address", ""): one.get("hca_type", "")
        for one in facts.instances("network.adapter")
    }
    usual = record.machine.gpu_model if fault.component is Component.GPU else ""
    return Card(
        component=fault.component.value,
        address=fault.device,
        name=device.name,
        model=(models.get(fault.device) or usual)[:_LONGEST_TEXT],
        uuid=device.uuid,
        serial=device.serial,
        firmware=device.firmware,
    )


def _evidence(fault: Fault, record: Record, facts: Facts) -> tuple[str, ...]:
    """The facts may be of a later boot already, which the record has yet to show."""
    boot = boot_of(facts)._replace(id=record.boot)
    lines = (
        event.text[:_LONGEST_TEXT]
        for event in log_events(facts, boot)
        if event.device == fault.device and not (event.kind == "xid" and event.code in PROGRAM_XIDS)
    )
    return tuple(dict.fromkeys(lines))[-MOST_EVIDENCE:]


def _versions(fault: Fault, record: Record, scene: Scene) -> Versions:
    """Labels stand in where the driver has stopped answering."""
    facts, labels = scene.facts, scene.node.labels
    if fault.component is Component.NIC:
        driver = facts.attributes("network.driver").get("mofed_version", "")
    else:
        drivers = (gpu.driver for gpu in gpus_of(facts) if gpu.driver)
        driver = next(drivers, labels.get(f"{NVIDIA}cuda.driver-version.full", ""))
    kernel = facts.attributes("kernel.version").get("full") or labels.get(
        f"{FEATURE}kernel-version.full", ""
    )
    return Versions(driver[:_LONGEST_TEXT], kernel[:_LONGEST_TEXT], record.machine.bios)


class _Place(NamedTuple):
    nvlink_domain: str
    switch: str


def _place_of(fault: Fault, scene: Scene) -> _Place:
    """A port has a switch of its own where that is known, since each rail has another."""
    labels, policy = scene.node.labels, scene.policy
    switch = next((labels.get(key, "") for key in policy.config.topology_keys), "")
    if fault.component is Component.NIC:
        dump = policy.wiring.infiniband
        member = Member(scene.node.name, labels, scene.facts, None, True)
        rows = Inventory(dump.leaves if dump else {}).rows("nics", member)
        own = (row.get("switch") for row in rows if row.get("pci_address") == fault.device)
        switch = next(own, None) or switch
    return _Place(labels.get(CLIQUE, ""), switch[:_LONGEST_TEXT])


class Write(NamedTuple):
    # It is None for an object that has yet to be made.
    stored: Episode | None
    wanted: Episode


def writes_for(
    recorded: Sequence[Episode] | None,
    departed: Sequence[Episode],
    stored: Mapping[str, Episode],
    now: float,
    retention: float,
) -> Iterator[Write]:
    """Takes one node's episodes: in its Node, in a Node of its name that went, and in the ledger.

    `recorded` is None where there is no such Node.
    """
    gone = {one.name: one for one in departed}
    wanted = {name: one for name, one in stored.items() if one.is_open}
    wanted |= {name: one for name, one in gone.items() if name in wanted or name not in stored}
    for name, episode in wanted.items():
        if episode.is_open:
            is_deleted = recorded is None or name in gone
            why = Ending.NODE_DELETED if is_deleted else Ending.RECORD_LOST
            wanted[name] = closed(episode, as_time(now), why)
    wanted |= {one.name: one for one in recorded or ()}

    oldest = now - min(retention, _LATEST_ENTRY)
    for name, episode in wanted.items():
        if before := stored.get(name):
            if (after := updated(before, episode)) != before:
                yield Write(before, after)
        elif episode.status.closed_at is None or episode.status.closed_at.timestamp() >= oldest:
            yield Write(None, episode)
