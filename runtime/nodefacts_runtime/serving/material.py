"""What the certificates' Secret holds, and what the certificate process is asked about it."""

from collections.abc import Mapping, Sequence

import msgspec

BUNDLE, CA_KEY, NEXT_CA_KEY, CERT, KEY = "ca.crt", "ca.key", "next-ca.key", "tls.crt", "tls.key"

Material = Mapping[str, bytes]


class Question(msgspec.Struct):
    material: Material
    # Whether we may replace what is due. Otherwise it is only checked.
    is_ours: bool
    names: Sequence[str]
    # In seconds, and in Unix time.
    lifetime: float
    now: float


class Servable(msgspec.Struct):
    material: Material
    expires: float


def is_supplied(material: Material) -> bool:
    """A Secret that has a certificate and no CA key was made by someone else."""
    return CERT in material and CA_KEY not in material
