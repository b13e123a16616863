"""What Kubernetes accepts as a key and a value, and how text is made to fit."""

import hashlib
import re
from functools import lru_cache

FEATURE_NS = "feature.node.kubernetes.io"
FEATURE = f"{FEATURE_NS}/"
KUBELETS_CONDITIONS = frozenset(
    {"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}
)
NVIDIA = "nvidia.com/"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# cluster-autoscaler leaves taints under this prefix out of a pool's template.
STATUS_TAINT_NS = "status-taint.cluster-autoscaler.kubernetes.io"
QUARANTINE_TAINT = f"{STATUS_TAINT_NS}/quarantine"
MAX_VALUE = 63

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_ENDS = "-_."

NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def is_value(text: str) -> bool:
    return not text or _NAME.fullmatch(text) is not None


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_key(text: str) -> bool:
    namespace, slash, name = text.rpartition("/")
    return (not slash or is_subdomain(namespace)) and _NAME.fullmatch(name) is not None


def is_within(namespace: str, domain: str) -> bool:
    return namespace == domain or namespace.endswith(f".{domain}")


def is_kubernetes_own(namespace: str) -> bool:
    return is_within(namespace, "kubernetes.io") and not is_within(namespace, FEATURE_NS)


def prefixed(key: str) -> str:
    return key if "/" in key else FEATURE + key


def unprefixed(key: str) -> str:
    return key.removeprefix(FEATURE)


def clean_device_name(name: str) -> str:
    """GFD's cleaning: punctuation is deleted, and words are joined with hyphens."""
    return "-".join(re.sub(r"[^-A-Za-z0-9_. ]", "", name).split())


def legal_value(text: str, suffix: str = "") -> str:
    """Makes any text a label value. The suffix, such as `-SHARED`, survives shortening."""
    # Long texts are not remembered, or one node could fill the master's memory with them.
    make = _legal_value if len(text) + len(suffix) < 400 else _legal_value.__wrapped__
    return make(text, suffix)


@lru_cache(maxsize=4096)
def _legal_value(text: str, suffix: str) -> str:
    text, suffix = (re.sub(r"[^-A-Za-z0-9_.]", "_", part) for part in (text, suffix))
    whole = (text + suffix).strip(_ENDS)
    if len(whole) <= MAX_VALUE:
        return whole
    # The hash keeps two long names that share a beginning apart.
    tail = f"-{hashlib.sha256(text.encode()).hexdigest()[:6]}{suffix}".rstrip(_ENDS)
    if len(tail) >= MAX_VALUE:
        return legal_value(whole)
    head = text.strip(_ENDS)[: MAX_VALUE - len(tail)].rstrip(_ENDS)
    return (head + tail).strip(_ENDS)
