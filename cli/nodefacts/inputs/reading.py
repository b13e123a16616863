"""One reading of the machine that the flags name, or of the files that were recorded on one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine, recorded_annotations
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.facts.nodefeature import NodeFeature, parse_facts_file
from nodefacts_core.facts.settings import Settings
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_runtime.files import read_dump, read_file

if TYPE_CHECKING:
    from nodefacts_agent.recordings.recording import Recording


class Read(NamedTuple):
    facts: Facts
    # Those that a snapshot has recorded of its Node.
    annotations: dict[str, str]
    # What a file of facts holds beside the agent's.
    third_parties: Sequence[NodeFeature] = ()

    @property
    def published(self) -> set[str]:
        """The names of the features that are not our own."""
        added = {name for one in self.third_parties for name in one.features}
        return (self.facts.keys() - FEATURES) | added


def read_facts_file(path: Path) -> Read:
    facts, third_parties = parse_facts_file(parse_mapping(read_file(path), str(path)), str(path))
    return Read(facts, {}, third_parties)


def read_machine(node: str, settings: Settings, recording: Sequence[Path], **hardware: Any) -> Read:
    if not recording:
        machine = open_machine(node, **hardware)
        return Read(run(Scanner(machine).read_everything(settings)), recorded_annotations(machine))
    if any(hardware.values()):
        raise BadInput(
            "--recording cannot be combined with --root, --gpus, --fake or --driver-root; name "
            "one machine"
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
