"""Not seeing is not absence. The gate's waits are off here, so a wrong removal shows at once."""

import pytest

from nodefacts_core.facts.model import ABSENT
from tests.support.common import F, N, eventually, match
from tests.support.machines import NFD_FOLDER
from tests.support.wire import facts_of, instances

PCI = F + "pci-10de.present"


@pytest.fixture
def running(cluster, kube, box):
    machine = box("t4")
    machine.feature_file("from-file=true\n")
    machine.write(f"{NFD_FOLDER}/custom.d/site", "- {name: r, labels: {from-rule: 'true'}}")
    # With the GPUs described outside the root, NVML goes on answering when that is emptied.
    gpus = (machine.root / "gpus.yaml").rename(machine.root.with_name("gpus.yaml"))
    kube.add_node("node")
    master = cluster.master()
    agent = cluster.agent(master, "node", f"--root={machine.root}", f"--gpus={gpus}")
    kube.wait_for("node", {F + "from-file": "true", F + "from-rule": "true", N + "gpu.count": "1"})
    return machine, master, agent


def problems(master, node):
    return {problem["subject"]: problem["message"] for problem in master.status()[node]["problems"]}


@pytest.mark.parametrize(
    ("folder", "feature"),
    [("sys/bus/pci/devices", "pci.device"), ("etc", "local.label"), ("", "custom.file")],
    ids=["pci", "etc", "root"],
)
def test_an_emptied_folder_is_unknown_even_to_a_new_master(running, cluster, folder, feature):
    machine, master, agent = running
    watch = cluster.watch()
    with machine.emptied(folder):
        eventually(lambda: "empty" in problems(master, "node").get(feature, ""))
        master.restart()
        # No agent starts on a root that is no machine.
        if folder:
            agent.restart()
        master.settle("node")
        assert "empty" in problems(master, "node")[feature]
    eventually(lambda: not problems(master, "node"))
    assert watch.lost_labels() == set()


def test_a_file_that_grows_past_its_limit_keeps_its_labels(running, cluster, kube):
    machine, master, _ = running
    watch = cluster.watch()
    machine.feature_file("from-file=true\n" + "# padding\n" * 7000)
    machine.write("etc/os-release", "# padding\n" * 7000 + "ID=ubuntu\n")
    eventually(lambda: problems(master, "node").keys() == {"local.label", "system.osrelease"})
    assert "features.d/site is over 64 KiB" in problems(master, "node")["local.label"]
    assert watch.lost_labels() == set()


def test_a_host_that_never_had_pci_gets_its_nvml_labels(cluster, kube):
    kube.add_node("wsl")
    master = cluster.master()
    master.report("wsl", facts_of("t4", pci_device=instances(), gpu_pci=ABSENT))
    kube.wait_for("wsl", {N + "gpu.product": "Tesla-T4", N + "gpu.mode": "unknown", PCI: None})
    assert problems(master, "wsl") == {}


@pytest.mark.parametrize("page", ["<html>404 Not Found</html>", ""], ids=["html", "status"])
def test_a_gateways_404_is_not_a_missing_crd(cluster, kube, page):
    cluster.rule("r", {"name": "all", "labels": {"ruled": "1"}})
    proxy = cluster.proxy()
    master, _ = cluster.fleet(1, proxy=proxy)
    watch = cluster.watch()
    fault = proxy.fail("nodefeaturerules", 404, times=8, page=page)
    proxy.fail("/nodes/n00", 404, times=4, page="<html>404 Not Found</html>")
    proxy.cut()
    eventually(lambda: fault.hits == 8)
    cluster.rule("r", {"name": "all", "labels": {"ruled": "2"}})
    kube.wait_for("n00", {F + "ruled": "2"})
    assert watch.lost_labels() == set()
    assert "is not installed" not in master.output


def test_a_rule_that_is_edited_into_an_error_keeps_what_it_gave(cluster, kube):
    def rules(pattern):
        term = {
            "feature": "gpu.device",
            "matchExpressions": {"name": {"op": "InRegexp", "value": [pattern]}},
        }
        return [
            {"name": "t4", "labels": {"t4": "true"}, "vars": {"ok": "1"}, "matchFeatures": [term]},
            {
                "name": "after",
                "labels": {"after": "true"},
                "matchFeatures": match("rule.matched", ok="Exists"),
            },
        ]

    cluster.rule("r", *rules("T4"))
    master, names = cluster.fleet(2)
    watch = cluster.watch()
    cluster.rule("r", *rules("T4("))
    eventually(lambda: "not a valid RE2" in problems(master, "n01").get("rule r/t4", ""))
    assert "its rule has an error" in master.explain("n01", "t4")["note"]
    master.restart()
    for name in names:
        master.report(name, facts_of("t4", local={"again": "true"}))
    eventually(lambda: kube.having(F + "again") == names)
    assert "r/t4" in master.ask("status")["master"]["brokenRules"]
    assert watch.lost_labels() == set()
    cluster.rule("r", *rules("A100"))
    eventually(lambda: kube.having(F + "t4") == kube.having(F + "after") == [])


def test_a_template_that_fails_on_large_hosts_still_runs_on_a_small_one(cluster, kube):
    template = "{{ range .gpu.device }}{{ range until 30000 }}{{ end }}{{ end }}fits=true"
    rule = {
        "name": "t",
        "labelsTemplate": template,
        "matchFeatures": match("gpu.device", name="Exists"),
    }
    cluster.rule("r", rule)
    master, _ = cluster.fleet(1)
    kube.wait_for("n00", {F + "fits": "true"})
    watch = cluster.watch()
    master.restart()
    for name in ("a", "b", "c", "d"):
        kube.add_node(name)
        gpus = ({"name": name, "index": str(index)} for index in range(8))
        master.report(name, facts_of("h100", gpu_device=instances(*gpus)))
        eventually(lambda name=name: "at a limit" in problems(master, name).get("rule r/t", ""))
    master.report("n00", facts_of("t4"))
    eventually(lambda: master.explain("n00", "fits")["origin"] == "rule r/t")
    assert watch.lost_labels() == set()
