"""Only our own keys are removed, and no fact, writer or agent can make the master write on."""

import time

from nodefacts_core.facts.model import Feature, ok
from nodefacts_core.reconcile.damping import FREE_REPAIRS
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.cluster import http_get
from tests.support.common import NFD, OURS, F, N, eventually
from tests.support.kube import NODES
from tests.support.wire import facts_of, stream

FAMILY = N + "gpu.family"
RESERVED = {"kubernetes.io/hostname": "n", "node-restriction.kubernetes.io/pool": "secure"}
# The API server keeps managedFields only for a Node that was created with some field, as all are.
REGISTERED = {"kubernetes.io/os": "linux"}
CONTROL_PLANE = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}


def forge(kube):
    listed = kube.annotations("n").get(OURS + "feature-labels", "")
    lists = {
        OURS + "feature-labels": ",".join((listed, *RESERVED)),
        OURS + "feature-annotations": "node.alpha.kubernetes.io/ttl",
        OURS + "taints": "node-role.kubernetes.io/control-plane:NoSchedule,bare:NoSchedule",
        OURS + "state": '{"v":1,"seeded":["team"]}',
    }
    kube.patch(f"{NODES}/n", {"metadata": {"annotations": lists}})


def test_keys_that_we_could_not_have_written_are_never_removed(cluster, kube):
    def is_whole():
        return (
            (RESERVED | {"team": "true"}).items() <= kube.labels("n").items()
            and "node.alpha.kubernetes.io/ttl" in kube.annotations("n")
            and len(kube.taints("n")) == 2
        )

    taints = [CONTROL_PLANE, {"key": "bare", "effect": "NoSchedule"}]
    kube.add_node("n", RESERVED | {"team": "true"}, {"node.alpha.kubernetes.io/ttl": "0"}, taints)
    master = cluster.master(config={"enableTaints": True, "gpu": {"operatorLabels": True}})
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {FAMILY: "turing"})
    forge(kube)
    eventually(lambda: OURS + "taints" not in kube.annotations("n"))
    assert is_whole()
    assert "hostname" not in kube.annotations("n")[OURS + "feature-labels"]
    assert "kubernetes.io/hostname" in master.status()["n"]["problems"][0]["message"]
    eventually(lambda: kube.events("OwnershipRefused"))
    master.kill()
    forge(kube)
    assert "'kubernetes.io/hostname' stays on n" in cluster.cli("prune").stderr
    assert is_whole()
    forge(kube)
    assert "'kubernetes.io/hostname' stays on n" in cluster.cli("adopt", "--undo").stderr
    assert not [key for key in kube.annotations("n") if key.startswith(NFD)]


def test_a_reserved_label_that_we_did_write_goes_when_its_namespace_is_no_longer_allowed(
    cluster, kube
):
    role = "node-role.kubernetes.io/gpu"
    cluster.rule("r", {"name": "r", "labels": {role: ""}})
    allowing = {"extraLabelNs": ["node-role.kubernetes.io"]}
    master, _ = cluster.fleet(1, config=allowing, labels=REGISTERED)
    kube.wait_for("n00", {role: ""})
    master.configure({})
    kube.wait_for("n00", {role: None})
    master.configure(allowing)
    kube.wait_for("n00", {role: ""})
    master.kill()
    cluster.cli("prune")
    assert kube.labels("n00") == REGISTERED


def test_a_reserved_label_that_nfd_wrote_is_taken_over_and_handed_back(cluster, kube):
    role = "node-role.kubernetes.io/gpu"
    kube.add_node("n", REGISTERED)
    metadata = {"labels": {role: ""}, "annotations": {NFD + "feature-labels": role}}
    kube.patch(f"{NODES}/n?fieldManager=nfd-master", {"metadata": metadata})
    cluster.cli("adopt")
    cluster.cli("adopt", "--undo")
    assert kube.annotations("n") == metadata["annotations"]


def test_a_contested_key_is_put_back_rarely_and_the_other_writer_is_named(cluster, kube):
    master, _ = cluster.fleet(1, labels=REGISTERED)
    started, writes = time.monotonic(), len(cluster.node_writes())

    def fight():
        kube.patch(f"{NODES}/n00?fieldManager=rival", {"metadata": {"labels": {FAMILY: "mine"}}})
        return "managedFields names 'rival'" in str(master.status()["n00"]["problems"])

    eventually(fight)
    for _ in range(50):
        fight()
    assert master.status()["n00"]["contested"] == [FAMILY]
    assert (
        len(cluster.node_writes()) - writes <= FREE_REPAIRS + 2 + (time.monotonic() - started) / 10
    )
    master.report("n00", facts_of("t4", local={"other": "flows"}))
    kube.wait_for("n00", {F + "other": "flows"})
    kube.wait_for("n00", {FAMILY: "turing"})


def test_a_flapping_fact_is_damped_and_its_last_value_lands(cluster, kube):
    master, _ = cluster.fleet(1)
    started, writes = time.monotonic(), len(cluster.node_writes())
    with stream(master.address) as opened:
        opened.hello("n00")
        for number in range(60):
            opened.report(facts_of("t4", local={"link": ("up", "down")[number % 2]}))
            eventually(lambda: master.metric("queue_length") == 0)
        assert "keeps changing" in str(master.status()["n00"]["problems"])
        opened.report(facts_of("t4", local={"link": "last"}))
    kube.wait_for("n00", {F + "link": "last"})
    assert len(cluster.node_writes()) - writes <= 11 + (time.monotonic() - started) / 2


def test_of_two_agents_one_wins_and_stays(cluster, kube):
    kube.add_node("n")
    master = cluster.master("--stream-max-age=6s")
    first = cluster.agent(master, "n", "--fake=t4")
    kube.wait_for("n", {F + "gpu-health": "ok"})
    writes, reports = cluster.node_writes(), master.metric("reports_total")
    second = cluster.agent(master, "n", "--fake=no-driver")
    second.says("another agent already reports for node n")
    assert "a second agent tries to report" in str(master.status()["n"]["problems"])
    # Meanwhile the first agent's stream reaches its age, and it dials again.
    eventually(lambda: first.output.count("reporting as node") >= 3)
    assert master.metric("reports_total") > reports
    assert cluster.node_writes() == writes
    first.kill()
    kube.wait_for("n", {F + "gpu-health": "unknown"})


def test_an_agent_that_dials_in_a_loop_is_limited_before_its_token_is_reviewed(cluster, kube):
    kube.add_node("n")
    master = cluster.master(tls=True)
    ca, good, started = cluster.mount_ca(), cluster.pod_token("n"), time.monotonic()

    def dial(token):
        with stream(master.address, ca, token) as opened:
            opened.send(hello=pb.Hello(node_name="other"))
            return opened.end()[0]

    def reviews():
        return sum("tokenreviews" in request["requestURI"] for request in cluster.requests())

    assert "RESOURCE_EXHAUSTED" in {dial(good) for _ in range(60)}
    assert reviews() <= 11 + time.monotonic() - started
    eventually(lambda: "RESOURCE_EXHAUSTED" in {dial(f"{time.monotonic()}") for _ in range(50)})
    assert reviews() <= 61 + 6 * (time.monotonic() - started)


def test_a_costly_file_in_custom_d_is_refused_and_other_nodes_go_on(cluster, kube):
    master, _ = cluster.fleet(2)
    base = ", ".join(f"k{number}: v" for number in range(3700))
    bomb = f"- &m {{{base}}}\n- {{<<: [{', '.join(['*m'] * 3700)}]}}\n"
    master.report("n00", facts_of("t4", custom_file=ok(Feature(attributes={"bomb": bomb}))))
    kube.label("n01", {FAMILY: None})
    kube.wait_for("n01", {FAMILY: "turing"})
    (problem,) = eventually(lambda: master.status()["n00"]["problems"])
    assert "custom.d/bomb is not run: the files have more than 20,000 values" in problem["message"]


def test_a_section_with_too_many_entries_is_unknown(cluster, kube):
    master, _ = cluster.fleet(1)
    master.report("n00", facts_of("t4", local={"kept": "true"}))
    before = kube.wait_for("n00", {F + "kept": "true"})
    master.report("n00", facts_of("t4", local={f"k{number}": "1" for number in range(6000)}))
    assert "the limit is 5,000" in master.status()["n00"]["unknown"]["local.label"]
    master.settle("n00")
    assert kube.labels("n00") == before


def test_a_rules_name_stays_text_in_events_metrics_and_logs(cluster, kube):
    cluster.rule("r", {"name": "a\x1b[2J\rb", "labels": {"bad": "two words"}})
    master, _ = cluster.fleet(1)
    (event,) = eventually(lambda: kube.events("RuleBroken"))
    metrics = http_get(master.http, "/metrics")[1]
    for text in (event["message"], metrics, master.output):
        assert "x1b[2J" in text
        assert text.replace("\n", "").isprintable()
