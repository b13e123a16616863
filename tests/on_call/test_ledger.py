"""Each episode is one HardwareFault, whatever happens to the master, the Node or the rights."""

import csv
import io
import json
import random

import pytest

from tests.support.common import OURS, F, cli, eventually, refused
from tests.support.health import GPU, xid
from tests.support.kube import FAULTS, NODES, chart
from tests.support.on_call import OFF_THE_BUS, endings, episodes, ledger_shows, t4
from tests.support.wire import instances

HEALTH = F + "gpu-health"
NEW_CARD = {"uuid": "GPU-11111111-2222-3333-4444-555555555555", "serial": "42"}


def ledger_writes(cluster):
    of_ledger = (
        r for r in cluster.requests() if r.get("objectRef", {}).get("resource") == "hardwarefaults"
    )
    return [one["verb"] for one in of_ledger if one["verb"] not in ("list", "watch")]


def test_an_episode_has_the_card_and_the_evidence_and_outlives_the_node(busy, cluster, kube):
    node = busy()
    card = node.gpu()
    node.log(OFF_THE_BUS)
    (episode,) = ledger_shows(kube, "open")
    spec = episode["spec"]
    assert spec["devices"] == [
        {
            "component": "gpu",
            "address": GPU,
            "name": "3",
            "model": "NVIDIA H100 80GB HBM3",
            "uuid": card["uuid"],
            "serial": card["serial"],
            "firmware": "96.00.74.00.01",
        }
    ]
    assert (spec["node"], spec["check"], spec["level"], spec["remedy"]) == (
        "node",
        "xid",
        "fail",
        "reboot",
    )
    assert spec["evidence"] == ["NVRM: Xid (PCI:0000:13:00): 79, GPU has fallen off the bus."]
    assert spec["versions"] == {"driver": "570.86.15", "kernel": "5.15.0-122-generic"}
    assert "ownerReferences" not in episode["metadata"]
    header, row = (
        line.split() for line in kube.kubectl("get", "hardwarefaults").stdout.splitlines()
    )
    assert header[1:] == ["NODE", "DEVICE", "SERIAL", "CHECK", "LEVEL", "REMEDY", "STATE", "OPENED"]
    assert row[1:8] == ["node", GPU, card["serial"], "xid", "fail", "reboot", "open"]

    assert "no card has" in refused("faults", "--serial", card["serial"][:-1], cluster.kubeconfig)
    assert cluster.cli_json("faults", "--serial", node.gpu(0)["uuid"])["faults"] == []
    assert "kubectl events -n a" in cluster.cli("faults", "--pod=a/b").stderr

    # A Node that is made again for the same machine goes on with the same episode.
    kube.delete(f"{NODES}/node")
    ledger_shows(kube, "node-deleted")
    kube.add_node("node")
    (again,) = ledger_shows(kube, "open")
    assert again["metadata"]["uid"] == episode["metadata"]["uid"]

    with node.rebooting():
        pass
    ledger_shows(kube, "rebooted")
    node.master.kill()
    kube.delete(f"{NODES}/node")
    (line,) = cluster.cli_json("faults", "node", f"--serial={card['serial']}")["faults"]
    assert (line["closedBecause"], line["uuid"], line["failure"]) == ("rebooted", card["uuid"], 1)
    assert cluster.cli_json("faults", "--since=2100-01-01")["faults"] == []
    assert "did you mean node?" in refused("faults", "nodee", cluster.kubeconfig)
    assert "no node matches" in refused("faults", "-l", "a=b", cluster.kubeconfig, status=1)


def test_a_lost_card_keeps_its_index_uuid_and_serial_number(busy):
    node = busy()
    card = node.gpu()
    node.set_gpu(errors={"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"})
    node.becomes("degraded", "reboot", "False", True)
    node.master.restart()
    node.restart_agent()
    for rows, address in (
        (node.master.ask("inventory", "gpus"), "pci_address"),
        (node.page()["gpus"], "device"),
    ):
        (row,) = (one for one in rows if one[address] == GPU)
        assert [row[name] for name in ("index", "uuid", "serial", "health")] == [
            "3",
            card["uuid"],
            card["serial"],
            "fail",
        ]


def test_the_third_failure_marks_the_card_and_its_past_follows_it(busy, cluster, kube):
    node, other = busy(), busy(name="other")
    card = {name: node.gpu()[name] for name in NEW_CARD}
    for _ in range(3):
        node.becomes_ok().log(OFF_THE_BUS)
        eventually(lambda: node.standing()[0] == "degraded")
        with node.rebooting():
            pass
    node.becomes("degraded", "replace", "False", True)
    ledger_shows(kube, "rebooted", "rebooted", "rebooted", "open")
    numbers = [
        one["failure"] for one in cluster.cli_json("faults")["faults"] if one["check"] == "xid"
    ]
    assert numbers == [1, 2, 3]
    eventually(
        lambda: any("3 reboots recently" in one["message"] for one in kube.events("HardwareFault"))
    )

    with node.rebooting():
        node.set_gpu(**NEW_CARD)
    node.becomes_ok()
    ledger_shows(kube, "replaced", check="repeated-fault")
    with other.rebooting():
        other.set_gpu(5, **card)
    past = f"({card['serial']}) has had 3 failures on node, and was marked for replacement"
    for asked in (["other"], [], ["--serial", card["uuid"]]):
        assert past in cluster.cli("faults", *asked).stdout
    for asked in (["other"], ["--problems"]):
        assert past in cli("status", *asked, "--master", node.master.query).stdout
    assert other.standing() == ("ok", None, "True", False)

    evidence = cluster.cli("faults", "--serial", card["serial"], "-o", "markdown").stdout
    assert [line[:12] for line in evidence.splitlines() if line.startswith("## ")] == [
        f"## Failure {number}" for number in (1, 2, 3)
    ]
    for fact in (*card.values(), "570.86.15", "96.00.74.00.01", "79, GPU has fallen off the bus"):
        assert fact in evidence


def test_a_card_that_had_to_go_is_not_forgotten_with_its_node(cluster, kube):
    master, _ = cluster.fleet(1, config={"health": {"repeats": 1}})
    master.report("n00", t4(0, 79))
    ledger_shows(kube, "open", "open")
    master.kill()
    kube.delete(f"{NODES}/n00")
    master, _ = cluster.fleet(1)
    ledger_shows(kube, "record-lost", "record-lost")
    eventually(lambda: "marked for replacement" in str(master.status()["n00"]["problems"]))
    assert kube.labels("n00")[HEALTH] == "ok"


def test_a_swap_new_firmware_and_a_reboot_outlast_rollouts_in_the_history(busy, cluster, kube):
    node = busy()
    old = node.gpu()
    with node.rebooting():
        node.set_gpu(**NEW_CARD)
        node.set_gpu(0, vbios="96.00.99.00.01")
        node.machine.write("sys/class/infiniband/mlx5_0/fw_ver", "28.44.1036\n")

    def changes():
        entries = cluster.cli_json("history", "node")["entries"]
        return {
            (entry["cause"], one["key"]): (one["before"], one["after"])
            for entry in entries
            for one in entry["changes"]
            if one["kind"] == "hardware"
        }

    lasting = {
        ("swap", f"GPU {GPU}"): (f"{old['uuid']} ({old['serial']})", f"{NEW_CARD['uuid']} (42)"),
        ("firmware", "GPU 0000:10:00.0"): ("96.00.74.00.01", "96.00.99.00.01"),
        ("firmware", "adapter 0000:1c:00.0"): ("28.43.1014", "28.44.1036"),
    }
    eventually(lambda: changes().keys() == {*lasting, ("reboot", "boot id")}, changes)
    assert "a card was swapped" in cli("status", "node", "--master", node.master.query).stdout
    for rollout in range(4):
        node.machine.feature_file("".join(f"key-{rollout}-{n}={'v' * 40}\n" for n in range(20)))
        kube.wait_for("node", {f"{F}key-{rollout}-0": "v" * 40})
    assert lasting.items() <= changes().items()


def test_one_dead_link_in_a_rack_is_one_incident(busy, cluster, kube):
    trays = [busy("gb200", f"tray-{number}") for number in range(3)]
    elsewhere = busy("h100", "elsewhere")
    for tray in (trays[0], trays[2]):
        tray.log(xid(145, "RLW_SRC_TRACK Fatal XC1 i0 Link 03"))
    ledger_shows(kube, "open", "open")
    trays[1].log(OFF_THE_BUS)
    elsewhere.log(OFF_THE_BUS)
    ledger_shows(kube, *["open"] * 4)
    (incident,) = cluster.cli_json("faults")["incidents"]
    assert (incident["source"], incident["nodes"][0]) == (f"tray-1, GPU 3 ({GPU})", "tray-1")
    assert sorted(incident["nodes"]) == ["tray-0", "tray-1", "tray-2"]
    assert (
        trays[0].master.ask("status")["incidents"]
        == trays[2].page()["ledger"]["incidents"]
        == [incident]
    )
    alone, together = cluster.cli("faults").stdout.split("One incident")
    assert ("elsewhere" in alone, "tray" in alone, "3 faults on 3 nodes" in together) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_master_that_is_killed_anywhere_leaves_one_object_for_each_episode(cluster, kube, seed):
    rng, names, proxy = random.Random(seed), [f"n{number}" for number in range(4)], cluster.proxy()
    boots, logged = dict.fromkeys(names, 0), {name: [] for name in names}
    expected = {name: [] for name in names}
    for name in names:
        kube.add_node(name)

    def report(master, name):
        def recorded():
            record = json.loads(kube.annotations(name).get(OURS + "health", "{}"))
            return record.get("boot"), sorted(one["code"] for one in record.get("faults", ()))

        master.report(name, t4(boots[name], *logged[name]))
        eventually(lambda: recorded() == (str(boots[name]), sorted(logged[name])), recorded)

    def is_in_line():
        return all(sorted(endings(kube, node=name)) == sorted(expected[name]) for name in names)

    # Each write of the ledger either lands or is lost, and the master dies before it can know.
    places = 0
    for _ in range(10):
        held = proxy.hold("^(POST|PATCH) /apis/nodefacts.io")
        held.spared = rng.randrange(4)
        master = cluster.master(proxy=proxy, config={"health": {"repeats": 1000}})
        for name in rng.choices(names, k=rng.randint(2, 6)):
            if unused := [
                code for code in (79, 54, 151) if code not in logged[name] and rng.random() < 0.5
            ]:
                logged[name].append(unused[0])
                expected[name].append("open")
            else:
                boots[name], logged[name] = boots[name] + 1, []
                expected[name] = ["rebooted"] * len(expected[name])
            report(master, name)
        if rng.random() < 0.8:
            eventually(lambda held=held: held.hits or is_in_line())
        master.kill()
        places += bool(held.hits)
        proxy.release(held)
    assert places >= 3

    proxy.fail("^(POST|PATCH) /apis/nodefacts.io", 500, times=2)
    master = cluster.master(proxy=proxy)
    eventually(is_in_line, lambda: (expected, episodes(kube)))

    # Not even two masters that run side by side make a twin, or write what is in order.
    master.kill()
    before = [one["metadata"]["resourceVersion"] for one in episodes(kube)]
    both = [cluster.master(), cluster.master()]
    kube.add_node("last")
    for master in both:
        master.report("last", t4(0, 79))
    ledger_shows(kube, "open", node="last")
    others = (one for one in episodes(kube) if one["spec"]["node"] != "last")
    assert [one["metadata"]["resourceVersion"] for one in others] == before


def test_a_healthy_fleet_has_no_object_no_series_and_no_write(cluster, kube):
    master, _ = cluster.fleet(3, "h100")
    assert (master.metric("fault"), master.metric("node_silent")) == (0, 0)
    kube.add_node("ill")
    master.report("ill", t4(0, 79))
    ledger_shows(kube, "open")
    eventually(lambda: ledger_writes(cluster) == ["create"])
    labels = {"node": "ill", "device": "0000:10:00.0", "check": "xid", "remedy": "reboot"}
    assert master.metric("fault") == master.metric("fault", level="fail", **labels) == 1


def says_and_recovers(cluster, kube, words, mend):
    master, names = cluster.fleet(3)
    for name in names:
        master.report(name, t4(0, 79))
        kube.wait_for(name, {HEALTH: "degraded"})
    master.report("n00", t4(1))
    kube.wait_for("n00", {HEALTH: "ok"})
    eventually(lambda: words in cli("status", "--master", master.query).stdout)
    assert (master.ready, master.metric("ledger_error")) == (True, 1)
    mend()
    ledger_shows(kube, "rebooted", "open", "open")
    eventually(lambda: master.ask("status")["master"]["missing"] == [])


@pytest.mark.parametrize("verb", ["list", "create"])
def test_without_the_right_labels_are_written_and_status_says_so(cluster, kube, verb):
    says_and_recovers(
        cluster, kube, f"cannot {verb} resource", cluster.revoke(verb, "hardwarefaults")
    )


def test_without_the_crd_labels_are_written_and_status_says_so(cluster, kube):
    (crd,) = (one for one in chart() if one["metadata"]["name"] == "hardwarefaults.nodefacts.io")
    path = f"{kube.path_of(crd)}/{crd['metadata']['name']}"
    kube.delete(path)
    cluster.stack.callback(kube.apply, crd)
    eventually(lambda: kube.get(path) is None and kube.get("/apis/nodefacts.io/v1alpha1") is None)
    assert "is not installed" in refused("faults", cluster.kubeconfig, status=1)
    says_and_recovers(
        cluster, kube, "hardwarefaults.nodefacts.io is not installed", lambda: kube.apply(crd)
    )


def test_a_ledger_that_never_answers_delays_no_label(cluster, kube):
    proxy = cluster.proxy()
    held = proxy.hold("^POST /apis/nodefacts.io")
    master, names = cluster.fleet(30, proxy=proxy, config={"nfdApiParallelism": 1})
    master.report(names[0], t4(0, 79))
    eventually(lambda: held.hits)
    for name in names:
        master.report(name, t4(0, 79))
        kube.wait_for(name, {HEALTH: "degraded"})
    assert episodes(kube) == []


def test_closed_episodes_go_after_their_retention_and_stay_gone(cluster, kube):
    master, _ = cluster.fleet(2)
    for name in ("n00", "n01"):
        master.report(name, t4(0, 79))
    ledger_shows(kube, "open", "open")
    master.report("n00", t4(1))
    ledger_shows(kube, "rebooted", "open")
    grant = cluster.revoke("delete", "hardwarefaults")
    master.configure({"health": {"retention": "1s"}})
    eventually(lambda: "not deleted" in str(master.ask("status")["master"]["missing"]))
    grant()
    ledger_shows(kube, "open")
    # An open one that is deleted by hand comes back, since its Node still has it.
    kube.delete(FAULTS)
    master.report("n00", t4(1, 54))
    assert [one["spec"]["xid"] for one in ledger_shows(kube, "open", "open")] in (
        [79, 54],
        [54, 79],
    )


def test_a_dry_run_writes_no_ledger(cluster, kube):
    real, _ = cluster.fleet(1)
    real.report("n00", t4(0, 79))
    ledger_shows(kube, "open")
    real.kill()
    kube.delete(FAULTS)
    dry = cluster.master("--dry-run")
    dry.report("n00", t4(0, 79))
    dry.settle("n00")
    assert (dry.metric("fault"), episodes(kube)) == (1, [])


def test_a_nodes_text_stays_text(cluster, kube):
    master, _ = cluster.fleet(1)
    hostile = "=cmd|' /C calc'!A0 \x1b[2J ``` <img src=x> [a](b)\n# heading"
    facts = t4(0, 79, text=hostile)
    facts["gpu.identity"] = instances({"index": "0", "uuid": "GPU-1", "serial": "=1+1\x1b"})
    master.report("n00", facts)
    ledger_shows(kube, "open")
    shown = [cluster.cli("faults", "-o", form).stdout for form in ("table", "csv", "markdown")]
    shown.append(cli("status", "n00", "--master", master.query).stdout)
    assert all("calc" in text and "\x1b" not in text for text in shown)
    _, as_csv, markdown, _ = shown
    (row,) = csv.DictReader(io.StringIO(as_csv))
    assert (row["serial"][:2], row["evidence"][:2]) == ("'=", "'=")
    outside_code = [line for line in markdown.splitlines() if not line.startswith("    ")]
    assert not [
        line for line in outside_code if " <img" in line or "```" in line or line == "# heading"
    ]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--since=soon", "give a duration"),
        ("--pod=worker", "with its namespace"),
        ("-l=a b", "a b"),
    ],
)
def test_a_wrong_flag_is_refused_before_any_request(flag, words):
    assert words in refused("faults", flag, "--kubeconfig=/nonexistent")
