"""The kubelet's topology manager settings, from its files and its flags."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.numa.report import TopologyManager

POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
SCOPES = ("container", "pod")


def topology_manager(
    files: Sequence[Mapping[str, Any]], flags: Mapping[str, str]
) -> TopologyManager:
    """As in the kubelet, a later file wins over an earlier one, and a flag wins over all files."""

    def setting(key: str, flag: str, default: str, known: Sequence[str]) -> str:
        value = default
        for file in files:
            value = file.get(key, value) or default
        value = flags.get(flag) or value
        if value not in known:
            raise BadInput(f"the kubelet's {key} is {quoted(str(value))}, which is not known here")
        return value

    usual = TopologyManager()
    return TopologyManager(
        setting("topologyManagerPolicy", "topology-manager-policy", usual.policy, POLICIES),
        setting("topologyManagerScope", "topology-manager-scope", usual.scope, SCOPES),
    )
