"""Good inputs for each target, and edits of them that keep enough of their form to get far."""

import json
import math
import re
from contextlib import suppress
from functools import cache

import yaml
from google.protobuf.message import DecodeError

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import KEYS
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import features_json
from nodefacts_core.facts.settings import Settings
from nodefacts_core.parsing.documents import parse_documents
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.fuzz.targets import LABELLED
from tests.support.common import CASES, OURS, ROOT
from tests.support.fabrics import hearing
from tests.support.wire import facts_of

WORDS = [
    *("", " ", "0", "-1", "1.5", "1e999", "nan", "inf", "0x", "٣", "²", "9" * 20),
    *("9" * 400, "9" * 5000),
    *(
        "true",
        "null",
        "~",
        "*",
        "@a.b.c",
        "a/b",
        "a=b:c",
        "1h",
        "9" * 30 + "h",
        "é",
        "\0",
        "\ud800",
    ),
    *("!!bool x", "!!int ''", "!!map [b]", "!!set {a}", "!!binary /w==", "&a [*a]", "<<", "? [a]"),
    *("[", "]", "{", "}", "[]", "{}", ",", ":", "\n", "\t", "---", "```", "[1-9]", "(", "\\"),
]
_VALUES = [None, [], {}, [None], [[]], [{}], {"a": None}, {"a": "b"}, ["a"], True, 2**70, -1, 0.5]
_TOKEN = re.compile(rb"[\w./-]+|.", re.DOTALL)
_MACHINES = ("h100-rdma", "a100-mig", "gb200", "mi300x", "gaudi", "h100-lost")


def _files(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def _samples(name):
    """The inputs in one file, between lines of equals signs."""
    return (ROOT / "tests/fuzz/samples" / name).read_bytes().split(b"=====\n")


def _every_key():
    for path in KEYS:
        value = "1"
        for key in reversed(path.split(".")):
            value = {key: value}
        yield json.dumps(value).encode()


def _rules():
    cases = yaml.load((CASES / "rules/cases.yaml").read_bytes(), yaml.CSafeLoader)
    header = {"kind": "NodeFeatureRule", "metadata": {"name": "r"}}
    return [json.dumps(header | {"spec": {"rules": one["rules"]}}).encode() for one in cases]


def _facts():
    for machine in _MACHINES:
        facts = facts_of(machine)
        few = {
            name: one
            for name, one in facts.items()
            if one.feature and one.feature.size < 130 and not name.startswith(("cpu", "kernel"))
        }
        yield json.dumps({"spec": {"features": features_json(Facts(few))}}).encode()


def _manifests():
    nodes, *workloads = _samples("manifests.txt")
    return [nodes + b"---\n" + one for one in (*workloads, *_files("tests/cases/gangs/*.yaml"))]


def _annotations():
    written = (f"{key.removeprefix(OURS)} {text}" for key, text in LABELLED.annotations.items())
    return [*(line.encode() for line in written), *_samples("annotations.txt")]


def _messages():
    sections = {
        name.encode() + b"\n" + convert.encode_feature(section.feature)
        for machine in _MACHINES
        for name, section in facts_of(machine, network_lldp=hearing("leaf-1")).items()
        if section.feature
    }
    old = pb.Section(name="gpu.device", reason="no answer", age_seconds=math.pi)
    messages = (
        pb.MasterMessage(settings=convert.encode_settings(Settings())),
        pb.AgentMessage(report=pb.Report(sections=[old])),
    )
    return [*sorted(sections), *(message.SerializeToString() for message in messages)]


_SEEDS = {
    "documents": lambda: [*_samples("documents.txt"), *_files("deploy/examples/*.yaml")],
    "configuration": lambda: [*_samples("configuration.txt") * 10, *_every_key()],
    "plugin_file": lambda: _samples("plugin_file.txt"),
    "rules": lambda: [*_samples("custom_d.txt") * 20, *_files("deploy/examples/*.yaml"), *_rules()],
    "features": lambda: [*_samples("features.txt"), *_facts()],
    "manifests": _manifests,
    "kernel_log": lambda: _samples("kernel_log.txt"),
    "annotations": _annotations,
    "topology": lambda: [*_samples("topology.txt"), *_files("tests/cases/fabrics/*")],
    "suite": lambda: _files("deploy/examples/tests/*.yaml"),
    "wire": _messages,
    "kubeconfig": lambda: _samples("kubeconfig.txt"),
    "recording": lambda: [*_samples("recording.txt") * 3, *_files("tests/cases/real/h200/[qL]*")],
}


@cache
def seeds(target):
    return _SEEDS[target]()


def edited(target, data, random):
    """One edit: of a value in the input's own structure if it has one, or else of its text."""
    if random.random() < 0.7:
        with suppress(BadInput, DecodeError, UnicodeError):
            if target == "wire":
                return _with_section_edited(data, random)
            if target not in ("kernel_log", "annotations", "recording"):
                return _with_value_edited(data, random)
    tokens = _TOKEN.findall(data) or [b""]
    word = random.choice(WORDS).encode(errors="backslashreplace")
    place, other = random.randrange(len(tokens)), random.choice(tokens)
    tokens[place] = random.choice([word, word, other, b"", tokens[place] + word])
    return b"".join(tokens)


def _slots(value):
    """Each list or mapping with each of its indexes or keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def _with_value_edited(data, random):
    documents = parse_documents(data, "f")
    slots = list(_slots(documents))
    if len(slots) < 2:
        raise BadInput("it has no structure")
    (holder, key), (other, other_key) = random.choice(slots), random.choice(slots)
    match random.choice(["word", "word", "value", "copy", "remove", "rename"]):
        case "word":
            holder[key] = random.choice(WORDS)
        case "value":
            holder[key] = random.choice(_VALUES)
        case "copy":
            holder[key] = json.loads(json.dumps(other[other_key]))
        case "rename" if isinstance(holder, dict):
            names = [key.upper(), f"{key} ", str(other_key), random.choice(WORDS)]
            holder[random.choice(names)] = holder.pop(key)
        case _:
            del holder[key]
    return "\n---\n".join(map(json.dumps, documents)).encode()


def _with_section_edited(data, random):
    name, _, content = data.partition(b"\n")
    feature = pb.Feature.FromString(content)
    pairs = random.choice([feature.attributes, *feature.instances.items])
    place = random.randrange(len(pairs.values) or 1)
    if not pairs.values or random.random() < 0.1:
        feature.unread.append(random.choice(["*", *pairs.names]))
    elif random.random() < 0.3:
        del pairs.names[place : place + 1], pairs.values[place]
    else:
        pairs.values[place] = random.choice(WORDS)
    return name + b"\n" + feature.SerializeToString()
