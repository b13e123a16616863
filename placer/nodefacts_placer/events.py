"""Warning Events about a gang's pods and its JobNetworkTopology."""

from collections.abc import Sequence

from nodefacts_core.kube.objects import Meta, Pod
from nodefacts_core.placement.layers import GROUP
from nodefacts_placer.mirrors import Custom
from nodefacts_runtime.kube.events import Events

# A large gang gets Events on only so many of its pods.
_PODS_WITH_EVENTS = 16


class GangEvents(Events):
    def warn_pods(self, pods: Sequence[Pod], reason: str, message: str, occasion: str) -> None:
        for pod in pods[:_PODS_WITH_EVENTS]:
            self.warn(_reference("v1", "Pod", pod.metadata), reason, message, occasion)

    def warn_job(self, job: Custom, reason: str, message: str, occasion: str) -> None:
        about = _reference(f"{GROUP}/v1alpha1", "JobNetworkTopology", job.metadata)
        self.warn(about, reason, message, occasion)


def _reference(version: str, kind: str, meta: Meta) -> dict[str, str]:
    return {
        "apiVersion": version,
        "kind": kind,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }
