"""A file of tests. An unknown field is refused, since it would test nothing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.config.values import as_checks
from nodefacts_core.kube.syntax import is_key
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.planning.filters import EFFECTS

MOST_TESTS = 2000
_SUITE_KEYS = ("rules", "config", "gpuConfig", "tests")
_MACHINES = ("fake", "root", "facts", "recording")
_VALUES = (Kind.LABEL, Kind.ANNOTATION, Kind.RESOURCE)
_ASSERTIONS = (*map(str, _VALUES), "absent", "taints", "faults", "groups")
_CASE_KEYS = ("name", *_MACHINES, "gpus", "nodeName", "nodeLabels", "config", *_ASSERTIONS)


class CaseMachine(NamedTuple):
    """The fields are as the flags of those names take them."""

    fake: str
    root: str
    gpus: str
    facts: str
    recording: tuple[str, ...]


class Case(NamedTuple):
    name: str
    machine: CaseMachine
    node_name: str
    node_labels: Mapping[str, str]
    # These files are read after the suite's.
    config: tuple[str, ...]
    # The keys of these two are as they were written, with or without a prefix.
    values: Mapping[OutputKey, str]
    absent: tuple[str, ...]
    # Each of these two is the whole list, or None if the test does not say.
    taints: Mapping[str, str] | None
    faults: frozenset[str] | None
    groups: Mapping[str, bool]


class Suite(NamedTuple):
    """Its paths are from the file's own folder."""

    rules: tuple[str, ...]
    config: tuple[str, ...]
    gpu_config: str
    cases: tuple[Case, ...]


def parse_suite(data: bytes, name: str) -> Suite:
    document = parse_mapping(data, name)
    if "kind" in document:
        raise BadInput(f"{name} is a manifest; give a file with `rules` that names it, and `tests`")
    body = fields.as_mapping(document, name, _SUITE_KEYS)
    if not (tests := fields.as_list(body.get("tests"), f"{name}: tests")):
        raise BadInput(f"{name} has no tests; list them under the key `tests`")
    if len(tests) > MOST_TESTS:
        raise BadInput(f"{name} has more than {MOST_TESTS:,} tests; split it")
    return Suite(
        rules=fields.as_one_or_many(body.get("rules"), f"{name}: rules"),
        config=fields.as_one_or_many(body.get("config"), f"{name}: config"),
        gpu_config=fields.as_word(body.get("gpuConfig"), f"{name}: gpuConfig"),
        cases=tuple(_case(test, name, number) for number, test in enumerate(tests, 1)),
    )


def _case(test: Any, file: str, number: int) -> Case:
    where = f"{file}: test {number}"
    body = fields.as_mapping(test, where, _CASE_KEYS)
    case = Case(
        name=fields.as_word(body.get("name"), f"{where}: name") or f"test {number}",
        machine=_machine(body, where),
        node_name=fields.as_word(body.get("nodeName"), f"{where}: nodeName"),
        node_labels=fields.as_text_map(body.get("nodeLabels"), f"{where}: nodeLabels"),
        config=fields.as_one_or_many(body.get("config"), f"{where}: config"),
        values={
            OutputKey(kind, key.strip()): text
            for kind in _VALUES
            for key, text in fields.as_text_map(body.get(kind), f"{where}: {kind}").items()
        },
        absent=_absent(body.get("absent"), f"{where}: absent"),
        taints=_taints(body["taints"], f"{where}: taints") if "taints" in body else None,
        faults=as_checks(body["faults"], f"{where}: faults") if "faults" in body else None,
        groups={
            group: fields.as_bool(member, f"{where}: groups.{group}")
            for group, member in fields.as_mapping(body.get("groups"), f"{where}: groups").items()
        },
    )
    has_lists = case.taints is not None or case.faults is not None
    if not (case.values or case.absent or case.groups or has_lists):
        raise BadInput(f"{where} asserts nothing; give it one of {', '.join(_ASSERTIONS)}")
    return case


def _machine(body: Mapping[str, Any], where: str) -> CaseMachine:
    def word(key: str) -> str:
        return fields.as_word(body.get(key), f"{where}: {key}")

    recording = fields.as_one_or_many(body.get("recording"), f"{where}: recording")
    machine = CaseMachine(word("fake"), word("root"), word("gpus"), word("facts"), recording)
    if sum(map(bool, (machine.fake, machine.root, machine.facts, recording))) != 1:
        raise BadInput(f"{where} needs one machine; give one of {', '.join(_MACHINES)}")
    if machine.gpus and not machine.root:
        raise BadInput(
            f"{where}: `gpus` gives the NVML answers for the machine in `root`; add `root`"
        )
    return machine


def _absent(value: Any, where: str) -> tuple[str, ...]:
    """A key with a value or an effect would never be found, and so would always pass."""
    keys = fields.as_words(value, where)
    for key in keys:
        if not is_key(key):
            raise BadInput(f"{where}: {quoted(key)} is not a key; give only the key's name")
    return keys


def _taints(value: Any, where: str) -> dict[str, str]:
    """Returns each value by `key:Effect`. A taint is written as in a rule, or as in kubectl."""
    taints = {}
    for taint in fields.as_list(value, where):
        if isinstance(taint, dict):
            parts = fields.as_mapping(taint, where, ("key", "value", "effect"))
            key, text, effect = (
                fields.as_word(parts.get(part), where) for part in ("key", "value", "effect")
            )
        else:
            pair, _, effect = fields.as_word(taint, where).rpartition(":")
            key, _, text = pair.partition("=")
        if not key or effect not in EFFECTS:
            raise BadInput(f"{where}: write each as key=value:NoSchedule, or with another effect")
        taints[f"{key}:{effect}"] = text
    return taints
