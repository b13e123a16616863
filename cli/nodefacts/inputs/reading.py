"""One reading of the machine that the flags name, or of the files that were recorded on one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine, recorded_annotations
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.facts.settings import Settings
from nodefacts_runtime.files import read_dump

if TYPE_CHECKING:
    from nodefacts_agent.recordings.recording import Recording


class Read(NamedTuple):
    facts: Facts
    # Those that a snapshot has recorded of its Node.
    annotations: dict[str, str]


def read_machine(node: str, settings: Settings, recording: Sequence[Path], **hardware: Any) -> Read:
    if not recording:
        machine = open_machine(node, **hardware)
        return Read(run(Scanner(machine).read_everything(settings)), recorded_annotations(machine))
    if any(hardware.values()):
        raise BadInput(
            "--recording stands for the machine; give it without --root, --gpus, --fake and "
            "--driver-root"
        )
    # Imported here, since a live reading needs none of these parsers.
    from nodefacts_agent.recordings.facts import facts_of

    facts = facts_of(open_recording(recording))
    if node:
        facts["system.name"] = ok(Feature(attributes={"nodename": node}))
    return Read(Facts({name: facts[name] for name in sorted(facts) if settings.wants(name)}), {})


def open_recording(paths: Sequence[Path]) -> "Recording":
    # Imported here, since a live reading needs none of these parsers.
    from nodefacts_agent.recordings.recording import read_recording

    return read_recording((str(path), read_dump(path)) for path in paths)
