"""The paths that clouds publish in their own Node labels."""

from collections.abc import Mapping

from nodefacts_core.config.topology import PLACEHOLDERS

AWS = tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (4, 3, 2, 1))
_OCI = "oci.oraclecloud.com/"
CLOUDS = (
    AWS,
    ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
    tuple(f"{_OCI}rdma.{name}_id" for name in ("local_block", "network_block", "hpc_island")),
    (f"{_OCI}host.rack_id", f"{_OCI}host.network_block_id"),
)


def cloud_path(labels: Mapping[str, str]) -> tuple[str, ...]:
    for keys in CLOUDS:
        # Only some instance types have AWS's fourth layer.
        if keys is AWS and AWS[0] not in labels:
            keys = AWS[1:]
        values = (labels.get(key, "") for key in keys)
        if any(path := tuple("" if value in PLACEHOLDERS else value for value in values)):
            return path
    return ()
