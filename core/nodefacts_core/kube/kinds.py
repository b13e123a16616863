"""The table of workload kinds: the objects that make pods."""

from dataclasses import dataclass

from nodefacts_core.kube.objects import Owner


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadKind:
    name: str
    api_version: str = ""
    # kubectl's abbreviation.
    short: str = ""
    # The fields that lead from the object to the spec that holds `template` and the sizes.
    spec_path: tuple[str, ...] = ("spec",)
    # Its pods at a time, where the spec gives no `parallelism`.
    default_parallelism: int | None = None
    default_replicas: int | None = None
    # The annotation or label with each pod's place among the others.
    rank_key: str = ""

    @property
    def api_path(self) -> str:
        return (
            f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        )

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


_TABLE = (
    WorkloadKind(name="Pod", api_version="v1", short="po"),
    WorkloadKind(name="DaemonSet", api_version="apps/v1", short="ds"),
    WorkloadKind(name="Deployment", api_version="apps/v1", short="deploy", default_replicas=1),
    WorkloadKind(
        name="StatefulSet",
        api_version="apps/v1",
        short="sts",
        default_replicas=1,
        rank_key="apps.kubernetes.io/pod-index",
    ),
    WorkloadKind(name="ReplicaSet", api_version="apps/v1", short="rs", default_replicas=1),
    WorkloadKind(
        name="Job",
        api_version="batch/v1",
        short="job",
        default_parallelism=1,
        rank_key="batch.kubernetes.io/job-completion-index",
    ),
    WorkloadKind(
        name="CronJob",
        api_version="batch/v1",
        short="cj",
        spec_path=("spec", "jobTemplate", "spec"),
        default_parallelism=1,
    ),
)
KINDS = {kind.name: kind for kind in _TABLE}


def kind_named(name: str) -> WorkloadKind:
    """A kind that is not in the table is read as most controllers are laid out."""
    return KINDS.get(name) or WorkloadKind(name=name)


def is_batch_job(owner: Owner) -> bool:
    """Other groups, such as Volcano's, have a kind named Job too."""
    return (owner.api_version, owner.kind) == (KINDS["Job"].api_version, "Job")


# Kinds that often stand beside workloads, and are known to make no pods.
PODLESS = frozenset(
    {
        *("Namespace", "Node", "Service", "Ingress", "NetworkPolicy", "ConfigMap", "Secret"),
        *("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
        *("PersistentVolume", "PersistentVolumeClaim", "StorageClass", "ResourceQuota"),
        *("HorizontalPodAutoscaler", "PodDisruptionBudget", "PriorityClass", "RuntimeClass"),
        *("DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"),
        *("CustomResourceDefinition", "ResourceFlavor", "ClusterQueue", "LocalQueue", "PodGroup"),
    }
)
