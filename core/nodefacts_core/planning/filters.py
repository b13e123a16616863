"""Why an output may not be written. The API server would refuse a whole patch for one bad value."""

from functools import lru_cache

from nodefacts_core.base.errors import quoted
from nodefacts_core.config.cluster import Config
from nodefacts_core.kube.syntax import FEATURE_NS, NAME_RULE, is_key, is_value, parse_quantity
from nodefacts_core.node.outputs import Kind

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
MAX_ANNOTATION_BYTES = 1024
_PROFILE_NS = "profile.node.kubernetes.io"


def refusal(kind: Kind, key: str, value: str, config: Config) -> str | None:
    reason = _checked(kind, key, value) or _by_policy(kind, key, config)
    return reason and _worded(kind, key, reason)


def syntax_refusal(kind: Kind, key: str, value: str) -> str | None:
    return _worded(kind, key, _checked(kind, key, value))


def is_reserved(kind: Kind, key: str) -> bool:
    """Whether a key is Kubernetes' own. Only extraLabelNs lets us write one, and only a label."""
    namespace, slash, _ = key.partition("/")
    return not slash or _reserved(namespace, kind is Kind.LABEL)


def _checked(kind: Kind, key: str, value: str) -> str | None:
    # Most outputs are the same on every node. Long ones are not worth remembering.
    check = _syntax if len(key) + len(value) < 400 else _syntax.__wrapped__
    return check(kind, key, value)


def _worded(kind: Kind, key: str, reason: str | None) -> str | None:
    return reason and f"{kind.noun} {quoted(key)} is refused: {reason}"


@lru_cache(maxsize=8192)
def _syntax(kind: Kind, key: str, value: str) -> str | None:
    if kind is Kind.TAINT:
        key, _, effect = key.rpartition(":")
        if effect not in EFFECTS:
            return f"its effect must be one of {', '.join(EFFECTS)}"
        if "/" not in key:
            return "a taint's key needs a namespace, such as example.com/"
    if not is_key(key):
        return f"a key is a lower-case DNS name, '/', and {NAME_RULE}"
    if kind is Kind.ANNOTATION:
        too_long = len(value.encode(errors="replace")) > MAX_ANNOTATION_BYTES
        return f"its value is longer than {MAX_ANNOTATION_BYTES} bytes" if too_long else None
    if kind is Kind.RESOURCE:
        amount = parse_quantity(value)
        if amount is None or amount < 0:
            return f"{quoted(value)} is not a quantity such as 4 or 2Gi"
        # Kubernetes counts other parties' resources in whole units.
        if not _within(key.partition("/")[0], "kubernetes.io") and amount.denominator != 1:
            return f"{quoted(value)} is not a whole number"
        return None
    return None if is_value(value) else f"the value {quoted(value)} must be {NAME_RULE}"


def _by_policy(kind: Kind, key: str, config: Config) -> str | None:
    namespace, _, name = key.partition("/")
    if kind is Kind.TAINT and not config.enable_taints:
        return "taints are off; set enableTaints: true"
    if config.disable_labels and kind is Kind.LABEL:
        return "restrictions.disableLabels is set"
    if config.disable_annotations and kind is Kind.ANNOTATION:
        return "restrictions.disableAnnotations is set"
    if config.disable_resources and kind is Kind.RESOURCE:
        return "restrictions.disableExtendedResources is set"
    if kind is not Kind.LABEL:
        return "its namespace is reserved by Kubernetes" if _reserved(namespace, False) else None
    if namespace not in config.extra_namespaces:
        if _reserved(namespace, True):
            return "its namespace is reserved by Kubernetes; extraLabelNs can allow it"
        for denied in config.denied_namespaces:
            if namespace == denied or (denied[:1] == "*" and namespace.endswith(denied[1:])):
                return f"denyLabelNs lists {denied}; extraLabelNs can allow it"
    if config.label_whitelist and not config.label_whitelist.found_in(name):
        return "it does not match labelWhiteList"
    return None


@lru_cache(maxsize=256)
def _reserved(namespace: str, for_label: bool) -> bool:
    allowed = _within(namespace, FEATURE_NS) or (for_label and _within(namespace, _PROFILE_NS))
    return _within(namespace, "kubernetes.io") and not allowed


def _within(namespace: str, domain: str) -> bool:
    return namespace == domain or namespace.endswith(f".{domain}")
