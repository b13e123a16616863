"""Warning Events about a gang's pods and its JobNetworkTopology."""

from collections.abc import Sequence

from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.layers import GROUP
from nodefacts_placer.mirrors import Custom
from nodefacts_runtime.kube.events import Events, reference_to

# A large gang gets Events on only so many of its pods.
_PODS_WITH_EVENTS = 16


class GangEvents(Events):
    def warn_pods(self, pods: Sequence[Pod], reason: str, message: str, occasion: str) -> None:
        for pod in pods[:_PODS_WITH_EVENTS]:
            self.warn(reference_to("v1", "Pod", pod.metadata), reason, message, occasion)

    def warn_job(self, job: Custom, reason: str, message: str, occasion: str) -> None:
        about = reference_to(f"{GROUP}/v1alpha1", "JobNetworkTopology", job.metadata)
        self.warn(about, reason, message, occasion)
