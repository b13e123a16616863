"""The checks that a reading cannot answer, whose silence must not pass for a clean bill."""

from nodefacts_core.facts.devices import is_recording
from nodefacts_core.facts.model import MORE, Code, Facts, SectionState
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.health.lines import LINES

# On a live node, the counters in sysfs answer `ras-uncorrected` too.
_OF_THE_LOG = {"xid", "sxid", *(line.check for line in LINES.values())} - {"ras-uncorrected"}
# The element of `gpu.state` that each check reads in one answer of NVML.
_ELEMENTS = {
    **{name: check.flag for name, check in CHECKS.items() if check.flag},
    "gpu-lost": "",
    "fabric": "",
    "recovery-action": "recovery_action",
    "slowdown": "slowing",
}
_OF_A_RATE = ("nvlink-errors", "pcie-replays")


def unchecked(facts: Facts) -> dict[str, str]:
    """Returns why each such check has no answer, by its name."""
    reasons = {check: _why_not(check, facts) for check in CHECKS}
    return {check: why for check, why in reasons.items() if why}


def _why_not(check: str, facts: Facts) -> str:
    if check in _OF_THE_LOG or (check == "ras-uncorrected" and is_recording(facts)):
        return _why_no_log(facts)
    if not is_recording(facts):
        return ""
    is_answered = bool(facts.instances("gpu.state"))
    if check == "nvlink-down":
        has_links = is_answered and "nvlinks_up" not in facts.unread("gpu.state")
        return "" if has_links else "`nvidia-smi nvlink -s` is not recorded, or gives no links"
    if check not in _ELEMENTS or check in _OF_A_RATE or check.startswith("port-"):
        return "only a live node can show these"
    if not is_answered:
        is_lost = check == "gpu-lost" and facts["gpu.lost"].state is SectionState.OK
        return "" if is_lost else "no GPU's answers to `nvidia-smi -q` are recorded"
    is_missing = _ELEMENTS[check] in facts.unread("gpu.state")
    if is_missing or (check == "fabric" and _lacks_fabric(facts)):
        return "the recorded output of nvidia-smi does not have these"
    return ""


def _lacks_fabric(facts: Facts) -> bool:
    return MORE in facts.unread("gpu.fabric") and not facts.instances("gpu.fabric")


def _why_no_log(facts: Facts) -> str:
    log = facts["health.log"]
    if log.code is Code.NOT_RECORDED:
        return "the kernel log is not recorded"
    has_failed = log.state is SectionState.UNKNOWN and not log.pending
    if has_failed or facts.attributes("health.boot").get("log") == "unread":
        return "the kernel log is not read, which takes a privileged agent and the host's /dev"
    return ""
