"""The fingerprint of a node's pods, by which a scheduler knows that an object is current."""

from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh64_hexdigest, xxh64_intdigest

# This names the format, and its version.
_PREFIX = "pfp0v001"


class PodId(NamedTuple):
    namespace: str
    name: str


def fingerprint_of(pods: Iterable[PodId]) -> str:
    """It must equal that of k8stopologyawareschedwg/podfingerprint, which schedulers use."""
    hashes = sorted(
        xxh64_intdigest(pod.name.encode(), seed=xxh64_intdigest(pod.namespace.encode()))
        for pod in pods
    )
    return _PREFIX + xxh64_hexdigest(b"".join(one.to_bytes(8, "little") for one in hashes))
