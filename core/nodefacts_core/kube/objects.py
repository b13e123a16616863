"""The fields of Nodes and pods that decide where a pod can go. Decoding skips all others."""

from typing import Any

import msgspec

Amounts = dict[str, str]


class Part(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, kw_only=True, gc=False):
    pass


class Owner(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Taint(Part, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class BareCondition(Part, frozen=True):
    type: str = ""
    status: str = ""


class ExplainedCondition(BareCondition, frozen=True):
    reason: str = ""
    message: str = ""


class NodeSpec(Part, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Part, frozen=True):
    capacity: Amounts = {}
    allocatable: Amounts = {}
    conditions: tuple[ExplainedCondition, ...] = ()


class SchedulableNode(Part, frozen=True):
    metadata: Meta
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def ready(self) -> bool:
        return any((one.type, one.status) == ("Ready", "True") for one in self.status.conditions)


class SelectorExpression(Part, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        values = f" [{', '.join(self.values)}]" if self.values else ""
        return f"{self.key} {self.operator}{values}"


class SelectorTerm(Part, frozen=True):
    match_expressions: tuple[SelectorExpression, ...] = ()
    match_fields: tuple[SelectorExpression, ...] = ()


class Terms(Part, frozen=True):
    node_selector_terms: tuple[SelectorTerm, ...] = ()


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Part, frozen=True):
    required: Terms | None = msgspec.field(default=None, name=REQUIRED)


class PodAffinity(Part, frozen=True):
    required: tuple[Any, ...] = msgspec.field(default=(), name=REQUIRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Toleration(Part, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Resources(Part, frozen=True):
    requests: Amounts = {}
    limits: Amounts = {}


class Port(Part, frozen=True):
    host_port: int = 0
    container_port: int = 0
    protocol: str = "TCP"


class Container(Part, frozen=True):
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class SchedulingGate(Part, frozen=True):
    name: str = ""


class PodClaim(Part, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Spread(Part, frozen=True):
    when_unsatisfiable: str = ""
    topology_key: str = ""


class VolumeClaim(Part, frozen=True):
    claim_name: str = ""


class VolumeClaimSpec(Part, frozen=True):
    # None means the default class.
    storage_class_name: str | None = None


class ClaimTemplate(Part, frozen=True):
    metadata: Meta = Meta()
    spec: VolumeClaimSpec = VolumeClaimSpec()


class Ephemeral(Part, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class Volume(Part, frozen=True):
    persistent_volume_claim: VolumeClaim | None = None
    ephemeral: Ephemeral | None = None
    name: str = ""


class PodSpec(Part, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Amounts = {}
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    host_network: bool = False
    restart_policy: str = ""
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    # Kubernetes' own gang scheduling, under its present name and its first.
    scheduling_group: Part | None = None
    workload_ref: Part | None = None

    @property
    def terms(self) -> tuple[SelectorTerm, ...] | None:
        """The required node affinity, if there is one."""
        required = self.affinity.node_affinity.required
        return required.node_selector_terms if required else None


class PodStatus(Part, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: tuple[ExplainedCondition, ...] = ()
    # The claims that were made from templates.
    resource_claim_statuses: tuple[PodClaim, ...] = ()


class Pod(Part, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def scheduling(self) -> ExplainedCondition:
        """The condition PodScheduled, which is empty until someone has looked at the pod."""
        found = (one for one in self.status.conditions if one.type == "PodScheduled")
        return next(found, ExplainedCondition())


class PriorityClass(Part, frozen=True):
    metadata: Meta = Meta()
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class _Overhead(Part, frozen=True):
    pod_fixed: Amounts = {}


class _Scheduling(Part, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Part, frozen=True):
    metadata: Meta = Meta()
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class JobSpec(Part, frozen=True):
    suspend: bool = False


class JobStatus(Part, frozen=True):
    succeeded: int = 0
    conditions: tuple[BareCondition, ...] = ()


class BatchJob(Part, frozen=True):
    metadata: Meta = Meta()
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    def shows(self, condition: str) -> bool:
        return BareCondition(type=condition, status="True") in self.status.conditions

    @property
    def finished(self) -> bool:
        return self.shows("Complete") or self.shows("Failed")
