"""What the driver's error codes call for, after the actions in NVIDIA's Xid catalogue."""

from typing import NamedTuple

from nodefacts_core.health.checks import Level, Remedy


class Grade(NamedTuple):
    level: Level
    remedy: Remedy


_IGNORED = Grade(Level.IGNORE, Remedy.INSPECT)
_WARNING = Grade(Level.WARN, Remedy.INSPECT)
_INSPECT = Grade(Level.FAIL, Remedy.INSPECT)
_RESET = Grade(Level.FAIL, Remedy.RESET)
_REBOOT = Grade(Level.FAIL, Remedy.REBOOT)

# 45 only follows another Xid. 63 is a remapping that went well, and NVML says if it is pending.
_INFORMATIONAL = (
    *(14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141),
    *(152, 153, 157, 160, 161, 162),
)
# 162 says that power smoothing works again, after 163 said that it had stopped.
ALL_CLEARS = {163: 162}
# The program that ran must be started again, and the GPU is fine.
PROGRAM_XIDS = (
    *(8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80),
    *(*range(82, 87), 88, 89, 94, *range(96, 106), *range(126, 136), 139),
)
HARMLESS_XIDS = frozenset((*_INFORMATIONAL, *PROGRAM_XIDS))
_XIDS = {
    **dict.fromkeys(HARMLESS_XIDS, _IGNORED),
    **dict.fromkeys((46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143), _RESET),
    **dict.fromkeys((155, 156, 158), _RESET),
    # The catalogue gives these no action, and the driver's header calls them uncorrectable, fatal
    # or an error of the memory.
    **dict.fromkeys((171, 172, 175), _RESET),
    **dict.fromkeys((79, 151, 167, 173), _REBOOT),
    54: _INSPECT,  # A power cable is loose.
}
NVLINK_XIDS = range(144, 151)
# These end every job on the board, whichever link they came from.
_FATAL_SXIDS = frozenset((10003, 12020, 22003, 22011, *range(23001, 23018)))


class RecoveryAction(NamedTuple):
    grade: Grade
    words: str


_RECOVERY_ACTIONS = {
    0: RecoveryAction(_IGNORED, "nothing"),
    1: RecoveryAction(_RESET, "a reset of the GPU"),
    2: RecoveryAction(_REBOOT, "a reboot of the node"),
    3: RecoveryAction(_WARNING, "an end of peer-to-peer traffic"),
    4: RecoveryAction(_RESET, "a drain and a reset of the GPU"),
    # An abrupt end of the IMEX daemon asks this of every GPU, and no hardware has failed.
    5: RecoveryAction(_WARNING, "a recovery of the IMEX domain"),
    6: RecoveryAction(_RESET, "a reset of the GPU's bus"),
    7: RecoveryAction(_REBOOT, "a reboot of the system"),
}


def grade_xid(code: int, severity: str) -> Grade:
    """An Xid that is not listed is a warning."""
    if code in NVLINK_XIDS:
        return _RESET if severity == "fatal" else Grade(Level.WARN, Remedy.RESET)
    return _XIDS.get(code, _WARNING)


def grade_sxid(code: int, severity: str) -> Grade:
    if code in _FATAL_SXIDS:
        return _REBOOT
    # Any other is about one link. If that takes a GPU with it, the GPU logs an Xid of its own.
    return _WARNING if severity == "fatal" else _IGNORED


def asks_for_reset(action: int) -> bool:
    """An end of peer-to-peer traffic, for one, is no such request. A reboot resets the GPU too."""
    return recovery_action(action).grade.remedy in (Remedy.RESET, Remedy.REBOOT)


def recovery_action(number: int) -> RecoveryAction:
    return _RECOVERY_ACTIONS.get(number, RecoveryAction(_WARNING, f"the unknown action {number}"))
