"""The clusters that the lab can start as."""

from collections.abc import Mapping
from typing import NamedTuple


class LabNode(NamedTuple):
    machine: str
    labels: Mapping[str, str] = {}


class LabCluster(NamedTuple):
    nodes: Mapping[str, LabNode]
    in_words: str
    # The lab keeps a person's edits of this file, so each cluster has one of its own.
    map_file: str
    topology_map: str


_MAP_HEADING = """\
# Each node's access switch and PoD. A real cluster learns them from LLDP or a fabric dump.
nodes:
"""
_SINGLES = {
    "cpu-1": LabNode("cpu"),
    "t4-1": LabNode("t4"),
    "a100-1": LabNode("a100"),
    "h100-1": LabNode("h100"),
    "h100-2": LabNode("h100"),
    "mi300x-1": LabNode("mi300x"),
    "gaudi-1": LabNode("gaudi"),
}
# The trays of one GB200 NVL72 rack are one NVLink domain.
_RACK = {
    f"gb200-{tray:02}": LabNode("gb200-rdma", {"example.com/rack": "r12"}) for tray in range(1, 19)
}
# This is the cluster of Alibaba Cloud's guide to scheduling by network topology.
_SWITCHES = {
    "cn-hongkong.10.1.0.12": "test-1, test-pod-1",
    "cn-hongkong.10.1.0.14": "test-1, test-pod-1",
    "cn-hongkong.10.1.0.15": "test-2, test-pod-1",
    "cn-hongkong.10.1.0.16": "test-3, test-pod-1",
    "cn-hongkong.10.1.0.17": "test-4, test-pod-2",
}

CLUSTERS = {
    "mixed": LabCluster(
        _SINGLES | _RACK,
        f"{', '.join(_SINGLES)}, and the rack gb200-01 to gb200-18",
        "topology.yaml",
        _MAP_HEADING + "  h100-[1-2]: [leaf-1, pod-1]\n"
        "  a100-1: [leaf-2, pod-1]\n"
        "  t4-1: [leaf-3, pod-2]\n"
        "  gb200-[01-18]: [leaf-4, pod-3]\n",
    ),
    "two-pods": LabCluster(
        dict.fromkeys(_SWITCHES, LabNode("t4")) | {"cpu-1": LabNode("cpu")},
        "five nodes of one GPU each in two PoDs, and cpu-1",
        "topology-two-pods.yaml",
        _MAP_HEADING + "".join(f"  {name}: [{path}]\n" for name, path in _SWITCHES.items()),
    ),
}
