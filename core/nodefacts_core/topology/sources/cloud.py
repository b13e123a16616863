"""The paths that clouds publish in their own Node labels."""

from collections.abc import Mapping

CLOUDS = (
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (3, 2, 1)),
    ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
    ("oci.oraclecloud.com/host.rack_id", "oci.oraclecloud.com/host.network_block_id"),
)


def cloud_path(labels: Mapping[str, str]) -> tuple[str, ...]:
    for keys in CLOUDS:
        if any(path := tuple(labels.get(key, "") for key in keys)):
            return path
    return ()
