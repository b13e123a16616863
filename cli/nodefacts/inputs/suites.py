"""Running a file of tests, with the readers and the rules that `labels` uses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nodefacts.event_loop import run
from nodefacts.inputs.policy import api_server_refusals, load_policy, try_out
from nodefacts.inputs.reading import Read, read_facts_file, read_machine
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.settings import Settings
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.outcomes import CaseResult, doubts, mismatches
from nodefacts_core.reports.suites import Case, CaseMachine, Suite, parse_suite
from nodefacts_core.reports.trial import trial_view
from nodefacts_core.rules.manifests import RuleFiles, parse_rule_files
from nodefacts_runtime.files import read_file, read_files

_SUFFIXES = (".yaml", ".yml", ".json")


def read_suites(paths: Sequence[Path]) -> list[tuple[Path, Suite]]:
    """A folder stands for the YAML and JSON files in it."""
    files: list[Path] = []
    for path in paths:
        inside = sorted(p for p in path.glob("[!.]*") if p.suffix in _SUFFIXES and p.is_file())
        if path.is_dir() and not inside:
            raise BadInput(f"{path} holds no YAML file; give the files with the tests")
        files += inside or [path]
    return [(file, parse_suite(read_file(file), str(file))) for file in dict.fromkeys(files)]


def _rules_in(paths: Sequence[Path]) -> RuleFiles:
    """A test of what is absent would pass on a folder from which the rules have gone."""
    files = []
    for path in paths:
        if not (found := list(read_files(path))):
            raise BadInput(f"{path} holds no file; name the folder or the files with the rules")
        files += found
    # A rule that the cluster would refuse must not pass its tests.
    if refusal := next(api_server_refusals(files), None):
        raise BadInput(refusal)
    return parse_rule_files(files)


class Runner:
    def __init__(self) -> None:
        # A machine is read once, however many tests are of it.
        self._machines: dict[tuple[Path, CaseMachine, str, Settings], Read] = {}

    def results(self, file: Path, suite: Suite) -> Iterator[CaseResult]:
        folder = file.parent
        gpu_config = folder / suite.gpu_config if suite.gpu_config else None
        rules = _rules_in([folder / path for path in suite.rules])
        policies: dict[tuple[str, ...], Policy] = {}
        for case in suite.cases:
            if (paths := (*suite.config, *case.config)) not in policies:
                loaded = load_policy([folder / path for path in paths], gpu_config)
                policies[paths] = replace(loaded, rule_objects=rules.objects)
            policy = policies[paths]
            try:
                read = self._read(folder, case, policy.settings())
            except BadInput as error:
                raise BadInput(f"{file}: {case.name}: {error}") from None
            node = LabelledNode(
                case.node_name, labels=dict(case.node_labels), annotations=read.annotations
            )
            trial = run(try_out(node, read.facts, policy, read.third_parties, rules))
            found = mismatches(case, trial, trial_view(trial, read.published, explain=False))
            yield {
                "file": str(file),
                "name": case.name,
                "passed": not found,
                "differences": found,
                "warnings": list(doubts(case, trial.desired)),
            }

    def _read(self, folder: Path, case: Case, settings: Settings) -> Read:
        machine = case.machine
        key = (Path() if machine.fake else folder, machine, case.node_name, settings)
        if key in self._machines:
            return self._machines[key]
        if machine.facts:
            read = read_facts_file(folder / machine.facts)
        else:
            read = read_machine(
                case.node_name,
                settings,
                [folder / path for path in machine.recording],
                root=folder / machine.root if machine.root else None,
                gpus=folder / machine.gpus if machine.gpus else None,
                fake=machine.fake or None,
                driver_root=(),
            )
        return self._machines.setdefault(key, read)
