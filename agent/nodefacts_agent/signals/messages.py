"""The drivers' error messages, in the records of /dev/kmsg."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from nodefacts_core.health.lines import ENDINGS, LINES

DRIVER_LOADED = "load"
FALLEN_OFF_THE_BUS = 79
RECOVERY_ACTION_CHANGED = 154
_NVLINK_ERRORS = range(144, 151)
# With these subcodes, NVIDIA's catalogue says to ignore a link event that calls itself fatal.
_HARMLESS_LINK_EVENTS = (38, 40)
_LONGEST_TEXT = 200

# Only facility 0, which is a priority below 8, is the kernel's. It gives any other to a program
# that writes to the device.
_KERNELS = re.compile(r"[0-7],(?P<sequence>[0-9]{1,18}),(?P<microseconds>[0-9]{1,20}),[^;]*;")
ANY_RECORD = re.compile(r"[0-9]+,[0-9]+,")
# All are matched at the start of a message, since other messages of the kernel quote users' text.
_ADDRESS = r"(?:PCI:)?(?P<slot>[0-9a-fA-F]{4,8}(?::[0-9a-fA-F]{2}){2})(?:\.(?P<function>[0-7]))?"
# An Xid of a MIG instance names that instance too. It counts for the whole GPU.
_INSTANCE = r"(?: GPU-I:(?P<instance>[0-9]{1,4}))?(?: GPU-C?I:[0-9]+)*"
_XID = re.compile(rf"NVRM: Xid \({_ADDRESS}{_INSTANCE}\): (?P<code>[0-9]{{1,6}})\b")
_SXID = re.compile(rf"(?:nvidia-nvswitch[0-9]*: )?SXid \({_ADDRESS}\): (?P<code>[0-9]{{1,6}})\b")
_ABOUT_A_GPU = re.compile(rf"NVRM: (?:The NVIDIA GPU|GPU at|GPU) {_ADDRESS}")
# A process chooses its name, which has up to 15 bytes.
_PROCESS = re.compile(r"pid=[^,]*(?:, name=(?:\\x..|.){0,15}(?=, |$))?(?:, )?")
_UUID = re.compile(r"GPU-[0-9a-f-]{36}")
_SEVERITY = re.compile(r"\b(?:(?P<fatal>Fatal)|Non-?fatal)\b")
_LINK_EVENT = re.compile(r"NETIR_LINK_EVT.*?\(0x(?P<info>[0-9a-f]{8})")
_NEW_ACTION = re.compile(r"changed from .* to 0x(?P<action>[0-9a-f]{1,4})\b")
# One of these comes before PCIe's recovery, from the kernel itself or from the firmware.
_PCIE_SEVERITY = re.compile(
    r"[-\w]+ [0-9a-f:.]{12,16}: (?:.*?Uncorrect\w+ \((?P<kernels>[-\w]+)\)|DPC: containment event)"
    r"|\{[0-9]+\}\[Hardware Error\]: event severity: (?P<firmwares>fatal|recoverable)"
)


class Key(NamedTuple):
    """It is equal for the repeats of one error."""

    kind: str
    device: str
    code: int
    severity: str
    recovery_action: int | None


class Message(NamedTuple):
    # It is xid for a GPU, sxid for an NVSwitch, DRIVER_LOADED, or a kind from the table of lines.
    kind: str
    device: str
    code: int
    # Without the process and the GPU's UUID.
    text: str
    # fatal or nonfatal, for the errors that say which they are.
    severity: str = ""
    recovery_action: int | None = None
    # The id of the GPU instance of MIG that an Xid names.
    instance: int | None = None

    @property
    def key(self) -> Key:
        return Key(self.kind, self.device, self.code, self.severity, self.recovery_action)


class _PcieError(Enum):
    """The last uncorrectable error. One whose line has left the log counts as fatal."""

    FATAL = auto()
    HARMLESS = auto()
    # The port has taken its link down, whatever severity the next line gives.
    CONTAINED = auto()


def _after(before: _PcieError, severity: str | None) -> _PcieError:
    if severity is None or before is _PcieError.CONTAINED:
        return _PcieError.CONTAINED
    return _PcieError.HARMLESS if severity in ("Non-Fatal", "recoverable") else _PcieError.FATAL


class Parser:
    """Keeps the start of a message that comes in several records, and PCIe's last severity."""

    def __init__(self) -> None:
        self._start: list[str] = []
        self._pcie_error = _PcieError.FATAL
        # These are of the latest record. Its time is in seconds since the boot.
        self.sequence, self.seconds = -1, 0.0

    def parse(self, line: str) -> Message | None:
        if header := _KERNELS.match(line):
            # The kernel's numbers only rise. In a file that was pieced together, the order counts.
            self.sequence = max(int(header["sequence"]), self.sequence + 1)
            self.seconds = int(header["microseconds"]) / 1e6
            return self.parse_message(line[header.end() :].strip())
        if self._start and not ANY_RECORD.match(line):
            return self._fallen_off(line.strip())
        self._start = []
        return None

    def parse_message(self, text: str) -> Message | None:
        """The text is known to be the kernel's own."""
        if found := _XID.match(text):
            return _xid(found, _PROCESS.sub("", text, count=1))
        if found := _SXID.match(text):
            code = int(found["code"])
            return Message("sxid", _device(found), code, _clean(text), _severity(text))
        if text.startswith("NVRM: loading NVIDIA"):
            return Message(DRIVER_LOADED, "", 0, "")
        return self._fallen_off(text) or self._from_the_table(text)

    def _from_the_table(self, text: str) -> Message | None:
        if found := _PCIE_SEVERITY.match(text):
            self._pcie_error = _after(self._pcie_error, found["kernels"] or found["firmwares"])
            return None
        is_harmless = self._pcie_error is _PcieError.HARMLESS
        if self._pcie_error is _PcieError.CONTAINED and "evice recovery" in text:
            self._pcie_error = _PcieError.FATAL
        for kind, pattern in _table() if _any_of_the_table().match(text) else ():
            if found := pattern.match(text):
                # Recovery also "fails" after a harmless error, wherever a driver has no part in it.
                if kind.startswith("aer-") and is_harmless:
                    return None
                device = found.groupdict().get("device") or LINES[kind].component.value
                return Message(kind, device, 0, _clean(text))
        return None

    def _fallen_off(self, text: str) -> Message | None:
        if _ABOUT_A_GPU.match(text):
            lines = [text]
        elif self._start and text.startswith("NVRM: "):
            lines = [*self._start, text]
        else:
            return None
        whole = re.sub(r"\\x0a\s*(?:NVRM: )?", " ", r"\x0a".join(lines))
        self._start = []
        if "fallen off the bus" in whole and (found := _ABOUT_A_GPU.match(whole)):
            return Message("xid", _device(found), FALLEN_OFF_THE_BUS, _clean(whole))
        if whole.startswith("NVRM: The NVIDIA GPU") and len(lines) < 3:
            self._start = lines
        return None


@cache
def _table() -> list[tuple[str, re.Pattern[str]]]:
    patterns = {kind: line.patterns for kind, line in LINES.items()} | ENDINGS
    return [(kind, re.compile(one)) for kind, several in patterns.items() for one in several]


@cache
def _any_of_the_table() -> re.Pattern[str]:
    """Most lines match no row, and one pattern says so sooner than many."""
    return re.compile("|".join(one.pattern.replace("?P<device>", "?:") for _, one in _table()))


def log_records(messages: Iterable[str], first: int = 0, seconds: float = 0) -> bytes:
    """Write messages as /dev/kmsg gives the kernel's own warnings."""
    numbered, microseconds = enumerate(messages, first), int(seconds * 1e6)
    return "".join(f"4,{number},{microseconds},-;{text}\n" for number, text in numbered).encode()


def _xid(found: re.Match[str], text: str) -> Message:
    code = int(found["code"])
    instance = int(found["instance"]) if found["instance"] else None
    message = Message("xid", _device(found), code, _clean(text), instance=instance)
    if code in _NVLINK_ERRORS:
        event = _LINK_EVENT.search(text)
        if event and (int(event["info"], 16) >> 20) & 0x3F in _HARMLESS_LINK_EVENTS:
            return message._replace(severity="nonfatal")
        return message._replace(severity=_severity(text))
    if code == RECOVERY_ACTION_CHANGED and (change := _NEW_ACTION.search(text)):
        return message._replace(recovery_action=int(change["action"], 16))
    return message


def _device(found: re.Match[str]) -> str:
    """Return the PCI address as sysfs spells it. An Xid leaves out the function."""
    domain, _, rest = found["slot"].lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}.{found['function'] or 0}"


def _severity(text: str) -> str:
    if found := _SEVERITY.search(text):
        return "fatal" if found["fatal"] else "nonfatal"
    return ""


def _clean(text: str) -> str:
    if "GPU-" in text:
        text = _UUID.sub("GPU", text)
    return text[:_LONGEST_TEXT].rstrip(", ")
