"""Which outputs may not be written. The API server would refuse a whole patch for one bad value."""

from functools import lru_cache

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.config.cluster import Config
from nodefacts_core.kube.quantities import parse_quantity
from nodefacts_core.kube.syntax import (
    NAME_RULE,
    STATUS_TAINT_NS,
    is_key,
    is_kubernetes_own,
    is_value,
    is_within,
)
from nodefacts_core.node.outputs import BUILT_IN, Kind, Output, OutputKey
from nodefacts_core.planning.draft import Draft
from nodefacts_core.planning.policy import RDMA_OWNER

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# This value is legal for every kind of output, so that a key can be checked alone.
ANY_VALUE = "1"
MAX_ANNOTATION_BYTES = 1024
# A Node has 256 KiB for all annotations, and our lists and state live there.
MAX_OWNED_BYTES = 96 * 1024
_PROFILE_NS = "profile.node.kubernetes.io"
# cluster-autoscaler counts a node with one of these as unready, and stops scaling when many are.
_STARTUP_TAINT_NS = tuple(
    f"{word}-taint.cluster-autoscaler.kubernetes.io" for word in ("startup", "ignore")
)


def apply_source_whitelist(draft: Draft) -> None:
    config = draft.inputs.policy.config
    for key in [key for key in draft.outputs if fails_source_whitelist(key.name, config)]:
        reason = f"label {quoted(key.name)} does not match core.labelWhiteList"
        draft.refuse(key, draft.outputs.pop(key).because, reason, quietly=True)


def fails_source_whitelist(label: str, config: Config) -> bool:
    pattern = config.source_whitelist
    return pattern is not None and not pattern.found_in(label.partition("/")[2])


def apply_filters(draft: Draft) -> None:
    config = draft.inputs.policy.config
    for key, output in list(draft.outputs.items()):
        if reason := refusal(key, output.value, config):
            del draft.outputs[key]
            # A filter that trims the built-in labels is doing what it was set to do.
            producer = output.producer
            is_built_in = producer == BUILT_IN or producer.id.startswith(f"{RDMA_OWNER}/")
            trimmed = is_built_in and not syntax_refusal(key, output.value)
            draft.refuse(key, output.because, reason, quietly=trimmed)
            if is_illegal(key) or not refusal(key, ANY_VALUE, config):
                keep_last_legal(draft, key, output)
    _drop_excess(draft)


def keep_last_legal(draft: Draft, key: OutputKey, illegal: Output) -> None:
    """A key or value that was edited into an illegal one stays as it was."""
    if illegal.producer == BUILT_IN:
        return
    for earlier in draft.owned_like(key) if is_illegal(key) else [key]:
        given = draft.outputs.get(earlier)
        is_still_given = given is not None and given.producer == illegal.producer and earlier != key
        if draft.owned.producer_of(earlier) == illegal.producer and not is_still_given:
            draft.keep(earlier, f"{illegal.because} gives an illegal value now")


def _drop_excess(draft: Draft) -> None:
    sizes = {key: _recorded_bytes(key, output) for key, output in draft.outputs.items()}
    if sum(sizes.values()) <= MAX_OWNED_BYTES:
        return

    def place_in_line(key: OutputKey) -> tuple[bool, bool]:
        # Built-in labels come first, then the keys that the Node has, so a flood pushes none out.
        return draft.outputs[key].producer != BUILT_IN, key not in draft.owned.keys

    room, dropped = MAX_OWNED_BYTES, 0
    for key in sorted(draft.outputs, key=place_in_line):
        room -= sizes[key]
        if room < 0:
            dropped += 1
            because = draft.outputs.pop(key).because
            draft.refuse(key, because, "the node has too many outputs", quietly=True)
    message = (
        f"{dropped} output(s) are left out, since the node's output names and annotations exceed "
        f"{MAX_OWNED_BYTES >> 10} KiB; make the rules and files produce fewer outputs"
    )
    draft.problems.append(Problem("node", message))


def _recorded_bytes(key: OutputKey, output: Output) -> int:
    """What an output takes of the Node's annotations. Its name is in a list and in `state`."""
    size = 2 * len(key.name)
    if output.producer is not BUILT_IN:
        size += len(str(output.producer))
    if key.kind is not Kind.LABEL:
        size += len(output.value.encode(errors="replace"))
    return size


def refusal(key: OutputKey, value: str, config: Config) -> str | None:
    reason = _checked(key, value) or _by_policy(key.kind, key.name, config)
    return reason and _worded(key, reason)


def syntax_refusal(key: OutputKey, value: str) -> str | None:
    reason = _checked(key, value)
    return reason and _worded(key, reason)


def is_illegal(key: OutputKey) -> bool:
    """Whether Kubernetes refuses the key, whatever its value."""
    return bool(_checked(key, ANY_VALUE))


@lru_cache(maxsize=1024)
def is_reserved(key: OutputKey) -> bool:
    """Whether a key is Kubernetes' own. Only extraLabelNs lets us write one, and only a label."""
    namespace, slash, _ = key.name.partition("/")
    return not slash or _reserved(namespace, key.kind)


def _checked(key: OutputKey, value: str) -> str | None:
    # Most outputs are the same on every node. Long ones are not worth remembering.
    check = _syntax if len(key.name) + len(value) < 400 else _syntax.__wrapped__
    return check(key.kind, key.name, value)


def _worded(key: OutputKey, reason: str) -> str:
    return f"{key.kind.noun} {quoted(key.name)} is refused: {reason}"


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
    match kind:
        case Kind.LABEL | Kind.TAINT:
            return None if is_value(value) else f"the value {quoted(value)} must be {NAME_RULE}"
        case Kind.ANNOTATION:
            too_long = len(value.encode(errors="replace")) > MAX_ANNOTATION_BYTES
            return f"its value is longer than {MAX_ANNOTATION_BYTES} bytes" if too_long else None
        case Kind.RESOURCE:
            return _quantity_refusal(key, value)
        case Kind.CONDITION:
            return None


def _quantity_refusal(key: str, value: str) -> str | None:
    amount = parse_quantity(value)
    if amount is None or amount < 0:
        return f"{quoted(value)} is not a quantity such as 4 or 2Gi"
    # Kubernetes counts other parties' resources in whole units.
    if not is_within(key.partition("/")[0], "kubernetes.io") and amount.denominator != 1:
        return f"{quoted(value)} is not a whole number"
    return None


def _turned_off(kind: Kind, config: Config) -> str | None:
    match kind:
        case Kind.LABEL:
            return "restrictions.disableLabels is set" if config.disable_labels else None
        case Kind.ANNOTATION:
            return "restrictions.disableAnnotations is set" if config.disable_annotations else None
        case Kind.RESOURCE:
            is_off = config.disable_resources
            return "restrictions.disableExtendedResources is set" if is_off else None
        case Kind.TAINT:
            return None if config.enable_taints else "taints are off; set enableTaints: true"
        case Kind.CONDITION:
            return None if config.conditions else "health.conditions is not set"


def _by_policy(kind: Kind, key: str, config: Config) -> str | None:
    namespace, _, name = key.partition("/")
    if reason := _turned_off(kind, config):
        return reason
    if kind is Kind.TAINT and namespace in _STARTUP_TAINT_NS:
        return (
            "cluster-autoscaler stops scaling when many nodes have such a taint; use "
            f"{STATUS_TAINT_NS}/"
        )
    if kind is not Kind.LABEL:
        return "its namespace is reserved by Kubernetes" if _reserved(namespace, kind) else None
    if namespace not in config.extra_namespaces:
        if _reserved(namespace, kind):
            return "its namespace is reserved by Kubernetes; extraLabelNs can allow it"
        for denied in config.denied_namespaces:
            if namespace == denied or (
                denied.startswith("*") and namespace.endswith(denied.removeprefix("*"))
            ):
                return f"denyLabelNs lists {denied}; extraLabelNs can allow it"
    if config.label_whitelist and not config.label_whitelist.found_in(name):
        return "it does not match labelWhiteList"
    return None


@lru_cache(maxsize=256)
def _reserved(namespace: str, kind: Kind) -> bool:
    if kind is Kind.LABEL and is_within(namespace, _PROFILE_NS):
        return False
    if kind is Kind.TAINT and namespace == STATUS_TAINT_NS:
        return False
    return is_kubernetes_own(namespace)
