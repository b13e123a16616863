"""The master's own CA and serving certificate, and the steps by which both are replaced.

Agents learn of a CA only when the kubelet refreshes their ConfigMap. So a new CA is first added
to the bundle, signs nothing until a sixth of a CA's life has passed, and the old one stays in
the bundle until it expires. At no moment does an agent lack the CA that it needs.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from nodefacts_runtime.addresses import as_ip

BUNDLE, CA_KEY, NEXT_CA_KEY, CERT, KEY = "ca.crt", "ca.key", "next-ca.key", "tls.crt", "tls.key"
# What the certificates' Secret holds.
Material = Mapping[str, bytes]

CA_LIFETIMES = 4
# Nodes' clocks differ, and a certificate from the future is refused.
_BACKDATE = timedelta(hours=1)

_Key = ec.EllipticCurvePrivateKey


class _Authority(NamedTuple):
    key: _Key
    certificate: x509.Certificate


def expiry(material: Material) -> datetime:
    """Raises ValueError or KeyError unless the certificate and its key can be served."""
    certificate = x509.load_pem_x509_certificates(material[CERT])[0]
    key = serialization.load_pem_private_key(material[KEY], None)
    if key.public_key() != certificate.public_key():
        raise ValueError(f"{KEY} is not the key of {CERT}")
    return certificate.not_valid_after_utc


def advance(
    material: Material, names: Sequence[str], lifetime: timedelta, now: datetime
) -> Material:
    """Returns the material as it should be now, which is unchanged when nothing is due."""
    ca_lifetime = lifetime * CA_LIFETIMES
    listed = x509.load_pem_x509_certificates(material[BUNDLE]) if material.get(BUNDLE) else []
    # One that is not valid yet was made under a wrong clock, and no agent would accept it.
    bundle = [ca for ca in listed if ca.not_valid_before_utc <= now < ca.not_valid_after_utc]
    current, successor = (_authority(material.get(name), bundle) for name in (CA_KEY, NEXT_CA_KEY))
    if successor and (
        not current or successor.certificate.not_valid_after_utc - now < ca_lifetime * 5 / 6
    ):
        current, successor = successor, None
    if current is None:
        current = _new_authority(ca_lifetime, now)
        bundle.append(current.certificate)
    elif successor is None and current.certificate.not_valid_after_utc - now < ca_lifetime / 2:
        successor = _new_authority(ca_lifetime, now)
        bundle.append(successor.certificate)
    result = {BUNDLE: b"".join(map(_pem, bundle)), CA_KEY: _key_pem(current.key)}
    if successor:
        result[NEXT_CA_KEY] = _key_pem(successor.key)
    if _still_good(material, current.certificate, names, now, now + lifetime / 3):
        return result | {CERT: material[CERT], KEY: material[KEY]}
    return result | _new_serving(current, names, lifetime, now)


def _authority(key_pem: bytes | None, bundle: list[x509.Certificate]) -> _Authority | None:
    key = serialization.load_pem_private_key(key_pem, None) if key_pem else None
    if not isinstance(key, _Key):
        return None
    return next((_Authority(key, ca) for ca in bundle if ca.public_key() == key.public_key()), None)


def _still_good(
    material: Material,
    issuer: x509.Certificate,
    names: Sequence[str],
    now: datetime,
    until: datetime,
) -> bool:
    try:
        lasts = expiry(material) > until
    except (KeyError, ValueError):
        return False
    certificate = x509.load_pem_x509_certificate(material[CERT])
    is_current = lasts and certificate.not_valid_before_utc <= now
    has_names = set(_names_of(certificate)) >= set(names)
    return is_current and has_names and certificate.issuer == issuer.subject


def _names_of(certificate: x509.Certificate) -> list[str]:
    extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return [str(name.value) for name in extension.value]


def _builder(
    subject: x509.Name, key: _Key, lifetime: timedelta, now: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATE)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _named(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _new_authority(lifetime: timedelta, now: datetime) -> _Authority:
    key = ec.generate_private_key(ec.SECP256R1())
    # Two CAs in one bundle must not share a name, or a client may try only the wrong one.
    name = _named(f"nodefacts CA {x509.random_serial_number():x}"[:29])
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(name, key, lifetime, now)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return _Authority(key, builder.sign(key, hashes.SHA256()))


def _new_serving(
    authority: _Authority,
    names: Sequence[str],
    lifetime: timedelta,
    now: datetime,
) -> dict[str, bytes]:
    ca_key, ca = authority
    key = ec.generate_private_key(ec.SECP256R1())
    builder = (
        _builder(_named("nodefacts master"), key, lifetime, now)
        .issuer_name(ca.subject)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )
    return {CERT: _pem(builder.sign(ca_key, hashes.SHA256())), KEY: _key_pem(key)}


def _alternative_name(name: str) -> x509.GeneralName:
    return x509.IPAddress(ip) if (ip := as_ip(name)) else x509.DNSName(name)


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _key_pem(key: _Key) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
