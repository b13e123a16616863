"""What a person is told at a refusal: the right that they lack, and the role that has it."""

import re

READER, QUERY, LEDGER = "nodefacts-reader", "nodefacts-query", "nodefacts-ledger"
# The chart's role lets its holders read these. None of them names a pod or holds a secret.
READERS_RESOURCES = (
    *("nodes", "resourceslices", "deviceclasses", "priorityclasses", "runtimeclasses", "leases"),
    *("nodefeaturerules", "nodefeaturegroups", "clusternetworktopologies"),
)
# Kubernetes' own role `view` has these, in the namespaces where it is bound.
_VIEWERS_RESOURCES = (
    *("pods", "deployments", "statefulsets", "daemonsets", "replicasets", "jobs", "cronjobs"),
    *("events", "configmaps", "persistentvolumeclaims", "resourceclaims", "resourceclaimtemplates"),
)
_READING = ("get", "list", "watch")
# Every authorizer's refusal has these words. Those of admission and of quotas do not.
_REFUSAL = re.compile(
    r'cannot (?P<verb>[a-z]+) resource "(?P<resource>[^"]+)" in API group "[^"]*" '
    r'(?:at the cluster scope|in the namespace "(?P<namespace>[^"]+)")'
)


def in_a_sentence(answer: str) -> str:
    """Puts the API server's refusal of a right into plain words. Any other answer gives nothing."""
    refusal = _REFUSAL.search(answer)
    return missing_right(**refusal.groupdict(default="")) if refusal else ""


def missing_right(verb: str, resource: str, namespace: str = "") -> str:
    place = f" in namespace {namespace}" if namespace else ""
    if not namespace and resource in _VIEWERS_RESOURCES:
        place = " in all namespaces"
    return f"you may not {verb} {resource}{place}; ask an administrator {_for(verb, resource)}"


def _for(verb: str, resource: str) -> str:
    if verb not in _READING:
        return "for the ClusterRole cluster-admin, or to run this command"
    if resource in READERS_RESOURCES:
        return f"for the ClusterRole {READER}"
    if resource == "hardwarefaults":
        return f"for the ClusterRole {LEDGER}"
    return "for the ClusterRole view" if resource in _VIEWERS_RESOURCES else "for that right"
