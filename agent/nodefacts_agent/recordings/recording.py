"""Telling what each file is, and gathering what all of them hold of one machine."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nodefacts_agent.recordings.bug_reports import PciCard, is_bug_report, read_bug_report
from nodefacts_agent.recordings.logs import Log, read_log
from nodefacts_agent.recordings.smi import Smi
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import decode

_FORMS = (
    "give the output of `nvidia-smi -q` (text or XML), `nvidia-smi -L`, `nvidia-smi nvlink -s`, "
    "dmesg or `journalctl -k`, or nvidia-bug-report.log"
)


@dataclass(slots=True)
class Recording:
    smi: Smi = field(default_factory=Smi)
    # Each is None, or empty, unless some file holds it.
    log: Log | None = None
    cards: list[PciCard] | None = None
    product: str = ""


def read_recording(files: Iterable[tuple[str, bytes]]) -> Recording:
    """The files are taken to be of one machine at one moment."""
    recording = Recording()
    for name, data in files:
        # Web pages and mail put these in place of the spaces that indent.
        text = decode(data).replace("\xa0", " ")
        has_smi = recording.smi.read(text, name)
        if is_bug_report(text):
            report = read_bug_report(text)
            recording.cards = recording.cards if report.cards is None else report.cards
            recording.product = report.product or recording.product
            log = report.log
            if not (has_smi or log or report.cards):
                raise BadInput(
                    f"{name} is a bug report that ends before its kernel log and nvidia-smi's "
                    "output; run nvidia-bug-report.sh again"
                )
        elif not ((log := read_log(text)) or has_smi):
            raise BadInput(f"{name} {_what_it_is(text)}; {_FORMS}")
        if log and recording.log:
            recording.log.merge(log)
        elif log:
            recording.log = log
    return recording


def _what_it_is(text: str) -> str:
    if not text.strip():
        return "is empty"
    if "| NVIDIA-SMI" in text:
        return "is the table of plain `nvidia-smi`, which says too little of a GPU's health"
    if "NVSMI LOG" in text or "<nvidia_smi_log" in text:
        return "is output of nvidia-smi that names no GPU"
    return "is no recording that nodefacts can read"
