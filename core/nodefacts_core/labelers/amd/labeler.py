"""The labels of AMD's own labeller that sysfs can give, and a few that it lacks."""

from collections import Counter
from collections.abc import Iterable, Iterator

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.text import integer
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.kube.syntax import is_key
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, Subject, fact_label
from nodefacts_core.labelers.health import gpu_health_labels
from nodefacts_core.node.outputs import label_key

AMD, BETA = "amd.com/gpu.", "beta.amd.com/gpu."
PARTITION, PARTITIONS_MIXED = f"{AMD}compute-memory-partition", f"{AMD}partitions-mixed"
_THEIR_NAMES = (
    *("device-id", "product-name", "vram", "simd-count", "cu-count", "family", "firmware"),
    *("driver-version", "driver-src-version", "compute-memory-partition"),
    *("compute-partitioning-supported", "memory-partitioning-supported"),
)
_THEIRS = tuple(prefix + name for prefix in (AMD, BETA) for name in _THEIR_NAMES)


def amd_labels(subject: Subject) -> Iterator[LabelerFinding]:
    facts = subject.facts
    # NVIDIA's labeler gives the same labels, but its source may be turned off.
    if subject.health.is_of_amd_alone:
        yield from gpu_health_labels(subject.health.gpu)
    if _is_driver_away(facts) or facts.unread("amd.card") or facts.unread("amd.gpu"):
        yield from (Keep(prefix, "the amdgpu driver cannot be read") for prefix in (AMD, BETA))
    if not facts.instances("amd.card"):
        return
    yield from _only_ours(facts)
    if difference := partitions_in_words(facts):
        yield fact_label(PARTITIONS_MIXED, "true", "amd.card", difference)
        yield Problem("amd.card", f"{difference}; give them one mode with `amd-smi set`")
    if _has_their_labeller(subject):
        yield from _as_they_are(subject)
    else:
        yield from _like_theirs(facts)


def _is_driver_away(facts: Facts) -> bool:
    """The driver is away during an upgrade, and while the partitions change."""
    return not facts.instances("amd.gpu") and any(
        card.get("vendor") == "amd" and not is_vfio_driver(card.get("driver", ""))
        for card in facts.instances("accelerator.device")
    )


def _has_their_labeller(subject: Subject) -> bool:
    """It leaves one label that is not ours at least, since by default it writes the family."""
    return any(
        name.startswith(_THEIRS) and label_key(name) not in subject.owned.keys
        for name in subject.labels
    )


def _as_they_are(subject: Subject) -> Iterator[Label]:
    """What we wrote before it came is neither put back nor taken from under it."""
    for name, value in subject.labels.items():
        if name.startswith(_THEIRS) and label_key(name) in subject.owned.keys:
            yield Label(name, value, "AMD's node labeller, which writes it too")


def _only_ours(facts: Facts) -> Iterator[Label]:
    gpus = facts.instances("amd.gpu")
    yield fact_label(f"{AMD}count", str(len(facts.instances("amd.card"))), "amd.card", "the cards")
    targets = Counter(gpu["gfx_target"] for gpu in gpus if "gfx_target" in gpu)
    for target, _ in targets.most_common(1):
        yield fact_label(f"{AMD}gfx-target", target, "amd.gpu", "gfx_target")
    if gpus and not facts.unread("amd.gpu"):
        hives = {gpu["hive"] for gpu in gpus if "hive" in gpu}
        yield fact_label(f"{AMD}xgmi-hives", str(len(hives)), "amd.gpu", "hive")


def _like_theirs(facts: Facts) -> Iterator[Label]:
    gpus, cards = facts.instances("amd.gpu"), facts.instances("amd.card")
    names = {card.get("address"): card.get("product_name", "") for card in cards}
    yield from _counted("product-name", (_product(names.get(g.get("address"), "")) for g in gpus))
    yield from _counted("vram", (_vram(gpu.get("memory_mib", "")) for gpu in gpus))
    for element in ("device_id", "simd_count", "cu_count"):
        yield from _counted(element.replace("_", "-"), (gpu.get(element, "") for gpu in gpus))

    driver = facts.attributes("amd.driver")
    for element in driver.keys() & {"version", "src_version"}:
        name = f"{AMD}driver-{element.replace('_', '-')}"
        yield fact_label(name, driver[element], "amd.driver", element)
    modes = set(map(_mode_of, cards))
    if len(modes) == 1 and (mode := modes.pop()):
        yield fact_label(PARTITION, mode, "amd.card", "the partition mode of all cards")
    for kind in ("compute", "memory"):
        if is_supported := cards[0].get(f"{kind}_partitioning"):
            name = f"{AMD}{kind}-partitioning-supported"
            yield fact_label(name, is_supported, "amd.card", f"{kind}_partitioning")


def _mode_of(card: Instance) -> str:
    compute, memory = card.get("compute_partition"), card.get("memory_partition")
    return f"{compute}_{memory}".lower() if compute and memory else ""


def partitions_in_words(facts: Facts) -> str:
    """Says how the cards differ. It is empty if those that have a mode all have the same."""
    modes = Counter(filter(None, map(_mode_of, facts.instances("amd.card"))))
    tally = ", ".join(f"{count} in {mode}" for mode, count in sorted(modes.items()))
    return f"the cards differ in their partitions ({tally})" if len(modes) > 1 else ""


def _counted(name: str, values: Iterable[str]) -> Iterator[Label]:
    """Partitions are counted. With several values, each is in a key and none is a value."""
    counts = Counter(filter(None, values))
    for value, count in counts.items():
        if len(counts) == 1:
            yield from (fact_label(prefix + name, value, "amd.gpu", name) for prefix in (AMD, BETA))
        for prefix in (BETA,) if len(counts) == 1 else (AMD, BETA):
            if is_key(key := f"{prefix}{name}.{value}"):
                yield fact_label(key, str(count), "amd.gpu", f"the number of GPUs with that {name}")


def _product(name: str) -> str:
    return name.replace(" ", "_").replace("(", "").replace(")", "")


def _vram(mebibytes: str) -> str:
    size = integer(mebibytes)
    return f"{(size + 512) // 1024}G" if size else ""
