"""The agent's flags for NUMA zones. This is all that an agent loads while they are off."""

from typing import NamedTuple


class NumaOptions(NamedTuple):
    # The seconds between two readings, when no pod starts or ends.
    interval: float
    excluded_resources: frozenset[str]
    has_fingerprint: bool
    # The kubelet's configuration file on the host. If it is empty, the file is looked for.
    kubelet_config: str
