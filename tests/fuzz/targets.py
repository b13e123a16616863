"""One function for each kind of input. Each must return, or raise BadInput, on any bytes.

A target also uses what it has read, since a value that crashes its first user is no value.
Hypothesis calls them from test_any_input.py, and a coverage-guided fuzzer from tools/fuzz.py.
"""

import json
import math
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from google.protobuf.message import DecodeError

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import MemoryTree
from nodefacts_agent.recordings.facts import facts_of as recorded_facts
from nodefacts_agent.recordings.recording import read_recording
from nodefacts_agent.signals import kernel_log as kmsg
from nodefacts_agent.sources import custom, local
from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config, parse_config
from nodefacts_core.config.device_plugin import parse_gpu_file
from nodefacts_core.facts.model import Facts, ok
from nodefacts_core.facts.nodefeature import features_json, parse_facts_file
from nodefacts_core.facts.settings import Settings
from nodefacts_core.health.coverage import unchecked
from nodefacts_core.kube.dra import DRA_KINDS, dra_objects
from nodefacts_core.kube.objects import Meta, SchedulableNode
from nodefacts_core.kube.workloads import nodes_among, objects_in, plain_nodes, workload_of
from nodefacts_core.maintenance import approval, pruning, takeover
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import read_lost, read_ownership
from nodefacts_core.parsing.documents import first_unquoted, parse_documents, parse_mapping
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.plan import plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.check import check
from nodefacts_core.reports.explain import explain
from nodefacts_core.reports.history import history_view
from nodefacts_core.reports.labels import labels_view
from nodefacts_core.reports.lint import with_mistakes
from nodefacts_core.reports.outcomes import mismatches
from nodefacts_core.reports.suites import parse_suite
from nodefacts_core.reports.trial import Trial, run_groups, trial_view
from nodefacts_core.reports.unsuited import unsuited
from nodefacts_core.reports.why import why
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.manifests import parse_rule_files
from nodefacts_core.topology.grouping import NodeInputs
from nodefacts_core.topology.locate import locate
from nodefacts_core.topology.sources.files import Wiring, parse_topology_map
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_core.topology.sources.slurm import parse_topology_conf
from nodefacts_core.waiting.roster import by_itself, pods_among, workloads_among
from nodefacts_core.waiting.supply import resources_wanted, supply_of
from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.policy import nfd_objects
from nodefacts_master.policy.files import parse_gpu_map
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.kube.kubeconfig import read_context
from nodefacts_runtime.kube.patches import patches
from nodefacts_runtime.kube.proxy import proxy_for
from tests.support.common import NFD, OURS
from tests.support.leader import Leader
from tests.support.planning import applied
from tests.support.wire import facts_of, without_nvml

NOW = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
T4, MIG, H100 = facts_of("t4"), facts_of("a100-mig"), facts_of("h100-rdma")
DEFAULT, NODE = Policy(), LabelledNode("n")


def derived(facts, policy=DEFAULT, node=NODE, third_parties=()):
    # A template's own text stands for its output, since templates run in another process.
    return derive(Inputs(node, facts, policy, Engine(lambda text, _: text), NOW, third_parties))


def label(facts, policy=DEFAULT, third_parties=()):
    """What the master and `labels` do with a node. Returns the labelled Node."""
    desired = derived(facts, policy, third_parties=third_parties)
    desired = with_mistakes(desired, ())
    result = plan(desired)
    msgspec.json.encode([labels_view(desired, True), [patch.body for patch in patches(result)]])
    convert.encode_settings(policy.settings(None, facts)).SerializeToString()
    return applied(result)


def host_with(path, data):
    tree = MemoryTree()
    tree.add(path, data)
    return Host(tree)


def sent(features):
    """The sections as the master gets them."""
    encoded = {name: convert.encode_feature(feature) for name, feature in features.items()}
    return {name: ok(convert.decode_feature(content)) for name, content in encoded.items()}


def cluster_object(spec):
    """An object as the API server sends it. Its schema lets only JSON in."""
    try:
        raw = msgspec.Raw(msgspec.json.encode(spec))
    except (TypeError, ValueError) as error:
        raise AssertionError("a document holds what JSON cannot") from error
    metadata = Meta("o", labels={f"{NFD}node-name": "n"})
    return nfd_objects.Object(metadata, raw)


def is_plain(value):
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str)


def documents(data):
    first_unquoted(data, "NodeFeatureRule")
    found = parse_documents(data, "f")
    assert is_plain(found)
    # What was read can be written as JSON, and reads the same again.
    assert parse_documents(msgspec.json.encode(found), "f") == [found]


def configuration(data):
    config, warnings = parse_config([("f", data)])
    msgspec.json.encode(warnings)
    label(T4, Policy(config))
    if config.expectations:
        label(H100, Policy(config))


def suite(data):
    trial = Trial([], derived(T4), {})
    for case in parse_suite(data, "f").cases:
        msgspec.json.encode(mismatches(case, trial, trial_view(trial, (), explain=False)))


def plugin_file(data):
    followed, _ = parse_gpu_map([("map/default", data)])
    label(T4, Policy(gpu_configs=followed))
    configs, warnings = parse_gpu_file("f", data)
    msgspec.json.encode(warnings)
    label(MIG, Policy(gpu_configs=configs))


def rules(data):
    """As a file of custom.d, as objects in the cluster, and as a file for --rules."""
    files = custom.read_files(host_with(f"{custom.FOLDER}/f", data))
    label(Facts(T4 | sent({"custom.file": files})))
    for document in parse_documents(data, "f"):
        if isinstance(document, dict):
            for kind in ("NodeFeatureRule", "NodeFeatureGroup"):
                with suppress(BadInput):
                    nfd_objects.parse_rule_object(kind, cluster_object(document.get("spec")))
    given = parse_rule_files([("f", data)])
    label(T4, Policy(Config(enable_taints=True), rule_objects=given.objects))
    run_groups(given, derived(T4))


def features(data):
    """As a file of features.d, as a NodeFeature in the cluster, and as a file for --facts."""
    label(Facts(T4 | sent(local.read_files(host_with(f"{local.FOLDER}/f", data), Settings()))))
    document = parse_mapping(data, "f")
    with suppress(BadInput):
        _, third_party = nfd_objects.parse_third_party(cluster_object(document.get("spec")), "ns")
        label(T4, third_parties=[third_party])
    facts, requests = parse_facts_file(document, "f")
    label(facts, third_parties=requests)


def manifests(data):
    plain_nodes(data)
    objects = objects_in(data, "f")
    dra = dra_objects(objects, DRA_KINDS, "f")
    workloads = [by_itself(workload) for one in objects if (workload := workload_of(one, "f"))]
    nodes, saved = nodes_among(objects, "f"), workloads_among(objects, "f")
    wanted = resources_wanted([*workloads, *saved])
    supply = supply_of(nodes, dra, wanted, pods_among(objects, "f"))
    views = [why(live, supply) for live in workloads]
    msgspec.json.encode([check(nodes, dra, saved), unsuited(saved, supply), views])


def kernel_log(data):
    log = kmsg.KernelLog(host_with(kmsg.PATH, data))
    log.read_all()
    log.xids.probed({}, 0)
    log.xids.as_log()
    if feature := log.section(has_gpu=True).feature:
        label(Facts(H100 | sent({"health.log": feature})))


def recording(data):
    recorded = read_recording([("recording", data)])
    facts = recorded_facts(recorded)
    label(facts)
    unchecked(facts)


LABELLED = label(H100)


def annotations(data):
    """Each line is the name of one of our annotations or NFD's, a space, and its value."""
    pairs = (line.partition(" ") for line in data.decode(errors="replace").split("\n"))
    edited = {
        NFD + name.removeprefix("nfd/") if name.startswith("nfd/") else OURS + name: value
        for name, _, value in pairs
    }
    node = replace(LABELLED, annotations={**LABELLED.annotations, **edited})
    read_lost(node.annotations)
    # The reconciler sets a timer by it.
    assert math.isfinite((read_ownership(node.annotations).grace_deadline or 0) - NOW)
    msgspec.json.encode([history_view(node, "gpu"), explain(node, "gpu.count", None, "")])
    meta = Meta(name="n", labels=node.labels, annotations=node.annotations)
    msgspec.json.encode(check([SchedulableNode(metadata=meta)]))
    for step in (takeover.adopt, takeover.hand_back, pruning.prune, approval.approve):
        applied(step(node)[0])
    # The GPUs fall silent and the adapters go, so that the gate has losses to judge.
    leader = Leader({"n": node})
    leader.report("n", without_nvml(T4), 0)
    result = leader.reconcile("n", Policy(Config(conditions=True)), 0).plan
    msgspec.json.encode([patch.body for patch in patches(result)])


def topology(data):
    """As each of the three kinds of file."""
    nodes = {name: NodeInputs(T4) for name in ("n1", "n2", "c01", "c02", "gpu-01", "node001")}
    for read in (
        lambda: Wiring(map=parse_topology_map(data, "f")),
        lambda: Wiring(infiniband=parse_ibnetdiscover(data, "f")),
        lambda: Wiring(slurm=parse_topology_conf(data, "f")),
    ):
        with suppress(BadInput):
            positions = locate(nodes, read(), Config(), {}).positions
            assert positions.keys() == nodes.keys()


def wire(data):
    """As a message from the master, as one from an agent, and as one section of a report."""
    with suppress(DecodeError):
        settings = convert.decode_settings(pb.MasterMessage.FromString(data).settings)
        periods = (settings.interval, settings.probe_timeout, settings.lldp_grace_period)
        assert all(0 <= seconds < math.inf for seconds in periods)
    with suppress(DecodeError, BadInput):
        take_report(pb.AgentMessage.FromString(data).report, {})
    # The line before the content names the section, which takes its place in a real report.
    name, _, content = data.partition(b"\n")
    outbox = Outbox()
    outbox.publish(Facts({key: one for key, one in H100.items() if key.encode() != name}))
    digest = convert.digest(content)
    outbox.report.sections.add(
        name=name.decode(errors="replace"), state=pb.Section.OK, digest=digest
    )
    take_report(outbox.report, outbox.contents | {digest: content})


def take_report(report, contents):
    states = {}
    store = FactStore(states)
    upload = store.begin(report)
    for digest in sorted(upload.missing):
        upload.add(contents.get(digest, b""))
    store.commit("n", upload, "v", NOW)
    facts = states["n"].report.facts
    assert all(0 <= section.age < math.inf for section in facts.values())
    json.dumps(features_json(facts))
    label(facts, Policy(Config(mig_strategy="mixed", conditions=True, operator_labels=True)))
    locate({"n": NodeInputs(facts)}, Wiring(), Config(), {})


def kubeconfig(data):
    """The file is only read. No plugin that it names is run, and no server is dialled."""
    with NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        server = read_context([Path(file.name)], None).cluster.value
    proxy_for(server.server, {})


TARGETS = {
    target.__name__: target
    for target in (
        *(documents, configuration, plugin_file, rules, features, manifests),
        *(kernel_log, annotations, topology, wire, kubeconfig, recording, suite),
    )
}


def run(name, data):
    """Fails unless the input gives a value, or an error whose message can be printed."""
    try:
        TARGETS[name](data)
    except BadInput as error:
        message = str(error)
    else:
        return
    assert message.encode()
