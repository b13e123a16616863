"""Changes that would evict workloads from many nodes wait for a person."""

import json

import pytest

from nodefacts_core.facts.model import NOT_SENT, TURNED_OFF, Facts
from tests.support.common import OURS, F, N, eventually, match
from tests.support.kube import NFD_API
from tests.support.machines import write
from tests.support.wire import facts_of, without_nvml

PCI = F + "pci-10de.present"
EVICT = {"key": "example.com/evict", "effect": "NoExecute"}


def test_the_third_loss_is_held_through_a_restart_until_approved(cluster, kube):
    master, names = cluster.fleet(10)
    for name in names[:4]:
        master.report(name, facts_of("cpu"))
        # All else flows: the kernel's new version, and the loss of labels that are not protected.
        kube.wait_for(name, {F + "kernel-version.major": "6", "nvidia.com/gpu.family": None})
        eventually(lambda name=name: PCI not in kube.labels(name) or name in kube.held())
    assert (kube.having(PCI), kube.held()) == (names[2:], names[2:4])
    assert PCI in master.status()["n02"]["held"]
    assert "nodefacts approve" in master.explain("n02", PCI)["note"]
    assert master.metric("changes_held") > 0
    eventually(lambda: kube.events("ChangeHeld"))

    master.restart()
    for index, name in enumerate(names):
        master.report(name, facts_of("cpu" if index < 4 else "t4", local={"again": "true"}))
    eventually(lambda: kube.having(F + "again") == names)
    held = cluster.cli_json("approve", "--dry-run")["nodes"]
    assert len(held) == 2
    # A key that is held on both nodes counts once.
    keys = {one["key"] for node in held for one in node["keys"]}
    assert f"of {len(keys)} keys on 2 nodes" in cluster.cli("approve", "--dry-run").stdout
    assert kube.having(PCI) == names[2:]
    cluster.cli("approve")
    eventually(lambda: (kube.having(PCI), kube.held()) == (names[4:], []))


def test_a_policy_that_takes_a_label_from_all_is_held_before_its_first_write(cluster, kube):
    master, names = cluster.fleet(2)
    watch = cluster.watch()
    master.configure({"sources": {"pci": {"deviceClassWhitelist": ["02"]}}})
    eventually(lambda: kube.held() == names)
    assert kube.having(F + "pci-0200_8086.present") == names
    master.configure({})
    eventually(lambda: kube.held() == [])
    assert PCI not in watch.lost_labels()


def test_a_bad_policy_that_arrives_with_a_new_master_is_held_too(cluster, kube):
    master, names = cluster.fleet(4)
    master.kill()
    master = cluster.master(config={"core": {"labelSources": ["all", "-pci"]}})
    for name in names:
        master.report(name, facts_of("t4"))
    eventually(lambda: kube.held() == names)
    assert kube.having(PCI) == names


def test_no_execute_taints_are_braked_and_others_are_not(cluster, kube):
    master, names = cluster.fleet(4, config={"enableTaints": True})
    cluster.rule("r", {"name": "all", "taints": [EVICT, EVICT | {"effect": "NoSchedule"}]})
    eventually(lambda: kube.held() == names)
    assert [list(kube.taints(name)) for name in names] == [["example.com/evict:NoSchedule"]] * 4
    cluster.cli("approve", "example.com/evict")
    eventually(lambda: all("example.com/evict:NoExecute" in kube.taints(name) for name in names))
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: not any(map(kube.taints, names)))
    assert master.metric("changes_held") == 0


def test_a_quarantine_taint_comes_and_goes_with_its_file(cluster, kube, box):
    machine = box("cpu")
    kube.add_node("node")
    taint = {"key": "example.com/quarantine", "value": "true", "effect": "NoExecute"}
    cluster.rule(
        "r",
        {"name": "q", "taints": [taint], "matchFeatures": match("local.label", broken="Exists")},
    )
    cluster.agent(cluster.master(config={"enableTaints": True}), "node", *machine.flags)
    path = machine.feature_file("broken\n")
    eventually(lambda: kube.taints("node") == {"example.com/quarantine:NoExecute": "true"})
    path.unlink()
    eventually(lambda: kube.taints("node") == {})


def test_the_start_up_taint_is_lifted_once_the_node_is_labelled(cluster, kube):
    taints = [
        {"key": key, "effect": "NoSchedule"}
        for key in ("example.com/starting", "example.com/theirs")
    ]
    kube.add_node("n", taints=taints)
    master, watch = cluster.master(config={"startupTaint": "example.com/starting"}), cluster.watch()
    cluster.agent(master, "n", "--fake=t4")
    eventually(lambda: list(kube.taints("n")) == ["example.com/theirs:NoSchedule"])
    lifted = [state for state in watch.history()["n"] if len(state["spec"]["taints"]) == 1]
    assert "nvidia.com/gpu.product" in lifted[0]["metadata"]["labels"]


def test_a_hold_outlasts_agents_that_have_not_probed_yet(cluster, kube):
    master, names = cluster.fleet(3, config={"enableTaints": True})
    cluster.rule(
        "r", {"name": "t4", "taints": [EVICT], "matchFeatures": match("gpu.device", name="Exists")}
    )
    eventually(lambda: kube.held() == names)
    # The audit log has each node's labels and its hold a moment after the Nodes do.
    eventually(lambda: len(cluster.node_writes()) >= 2 * len(names))
    writes = cluster.node_writes()
    master.restart()
    for facts in (without_nvml(facts_of("t4"), pending=True), facts_of("t4")):
        for name in names:
            master.report(name, facts)
            master.settle(name)
    master.report(names[-1], facts_of("t4", local={"last": "word"}))
    eventually(lambda: cluster.node_writes() == [*writes, names[-1]], cluster.node_writes)
    assert (kube.held(), any(map(kube.taints, names))) == (names, False)


def test_a_small_gpu_pool_in_a_large_cluster_is_braked_too(cluster, kube):
    for number in range(40):
        kube.add_node(f"plain-{number}")
    _, names = cluster.fleet(3, config={"enableTaints": True}, env=impatient(cluster.folder))
    cluster.rule(
        "r", {"name": "t4", "taints": [EVICT], "matchFeatures": match("gpu.device", name="Exists")}
    )
    eventually(lambda: kube.held() == names)


def test_the_operators_labels_stay_while_the_pci_label_is_held(cluster, kube):
    master, names = cluster.fleet(4, config={"gpu": {"operatorLabels": True}})
    for name in names:
        master.report(name, facts_of("cpu"))
        eventually(lambda name=name: PCI not in kube.labels(name) or name in kube.held())
    assert kube.having("nvidia.com/gpu.deploy.driver") == kube.having(PCI) == names[2:]


def test_emptying_the_config_is_judged_under_the_old_protection(cluster, kube):
    custom = {"sources": {"custom": [{"name": "site", "labels": {"site": "true", "other": "1"}}]}}
    master, names = cluster.fleet(4, config=custom | {"brake": {"protectedLabels": ["site"]}})
    master.write_config("")
    eventually(lambda: F + "site" in master.waiting("n00"))
    # The next master has never seen the old file.
    master.kill()
    master = cluster.master()
    for name in names:
        master.report(name, facts_of("t4"))
    eventually(lambda: kube.held() == names and not kube.having(F + "other"))
    assert kube.having(F + "site") == names


def test_denying_nvidias_namespace_takes_only_the_unprotected_labels(cluster, kube):
    master, names = cluster.fleet(4)
    master.configure({"denyLabelNs": ["nvidia.com"]})
    eventually(lambda: kube.held() == names)
    for name in names:
        left = [key for key in kube.labels(name) if key.startswith(N)]
        assert left == [N + "gpu.count", N + "gpu.memory", N + "gpu.product"]


def test_a_rule_that_changes_a_protected_value_everywhere_is_held(cluster, kube):
    master, names = cluster.fleet(4)
    watch = cluster.watch()
    cluster.rule("r", {"name": "oops", "labels": {"pci-10de.present": "false", "added": "1"}})
    eventually(lambda: kube.held() == kube.having(F + "added") == names)
    assert "holds its change to 'false'" in master.explain("n00", PCI)["note"]
    assert "changing the label" in eventually(lambda: kube.events("ChangeHeld"))[0]["message"]
    master.restart()
    for name in names:
        master.report(name, facts_of("t4", local={"again": "true"}))
    eventually(lambda: kube.having(F + "again") == names)
    states = (state for states in watch.history().values() for state in states)
    assert {state["metadata"]["labels"][PCI] for state in states} == {"true"}
    cluster.cli("approve")
    for name in names:
        kube.wait_for(name, {PCI: "false"})
    eventually(lambda: kube.held() == [])


def test_a_value_that_facts_change_flows_on_every_node_at_once(cluster, kube):
    master, names = cluster.fleet(4, config={"brake": {"settle": "1h", "confirm": "1h"}})
    master.restart()
    for name in names:
        master.report(name, facts_of("h100"))
    for name in names:
        kube.wait_for(name, {N + "gpu.count": "8", N + "gpu.product": "NVIDIA-H100-80GB-HBM3"})
    assert kube.held() == []


def test_the_window_outlives_the_master(cluster, kube):
    master, names = cluster.fleet(12)
    for lost in (2, 4, 6, 8):
        for index, name in enumerate(names):
            master.report(name, facts_of("cpu" if index < lost - 2 else "t4"))
        for name in names[lost - 2 : lost]:
            master.report(name, facts_of("cpu"))
            eventually(lambda name=name: PCI not in kube.labels(name) or name in kube.held())
        master.restart()
    assert (kube.having(PCI), kube.held()) == (names[2:], names[2:8])
    assert kube.having(OURS + "lost", "annotations") == names[:2]


def test_a_rule_object_named_like_custom_d_is_policy(cluster, kube):
    cluster.rule("custom.drivers", {"name": "r", "labels": {"driver": "true"}})
    master, names = cluster.fleet(2, config={"brake": {"protectedLabels": ["driver"]}})
    master.kill()
    kube.delete(f"{NFD_API}/nodefeaturerules/custom.drivers")
    master.restart()
    for name in names:
        master.report(name, facts_of("t4"))
    eventually(lambda: kube.held() == names)
    assert kube.having(F + "driver") == names


def test_labels_that_a_daemon_set_reads_are_protected_for_as_long_as_it_exists(cluster, kube):
    cluster.rule("r", {"name": "r", "labels": {"selected": "1", "required": "1", "preferred": "1"}})
    master, names = cluster.fleet(4, config={"brake": {"protectedLabels": []}})

    def term(key):
        return {"matchExpressions": [{"key": F + key, "operator": "Exists"}]}

    affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term("required")]},
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "preference": term("preferred")}
        ],
    }
    path = cluster.daemon_set(
        "storage", nodeSelector={F + "selected": "1"}, affinity={"nodeAffinity": affinity}
    )
    eventually(lambda: kube.having(OURS + "selected", "annotations") == names)
    forecast = master.ask("diff", "--delete-rule=r", cluster.kubeconfig)["gate"]
    assert {one["key"]: one["held"] for one in forecast} == {
        F + "preferred": False,
        F + "required": True,
        F + "selected": True,
    }
    assert forecast[1]["protectedBy"] == "DaemonSet default/storage selects on it"
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: kube.held() == names and not kube.having(F + "preferred"))
    assert kube.having(F + "selected") == kube.having(F + "required") == names
    kube.delete(path)
    eventually(lambda: kube.held() == kube.having(F + "selected") == [])


@pytest.mark.parametrize("change", ["taint", "taint-on-half", "condition", "label"])
def test_nothing_slips_past_the_brake_while_agents_are_on_their_way(cluster, kube, change):
    config = {"enableTaints": True, "health": {"conditions": change == "condition"}}
    master, names = cluster.fleet(40, "h100", config=config)
    master.kill()
    if change.startswith("taint"):
        chosen = match("local.label", half="Exists") if change == "taint-on-half" else []
        cluster.rule("r", {"name": "all", "taints": [EVICT], "matchFeatures": chosen})
    watch = cluster.watch()
    master = cluster.master(config=config, env=impatient(cluster.folder))
    machine = {"condition": "h100-lost", "label": "cpu"}.get(change, "h100")
    early = names[:4]
    for index, name in enumerate(early):
        is_spared = change == "taint-on-half" and index % 2
        master.report(name, facts_of(machine, local={} if is_spared else {"half": "true"}))
    losing = early[::2] if change == "taint-on-half" else early
    eventually(lambda: kube.held() == losing)
    states = json.dumps(watch.history())
    assert '"effect": "NoExecute"' not in states
    assert '"status": "False"' not in states
    assert PCI not in watch.lost_labels()


@pytest.mark.parametrize("change", ["taint", "condition"])
def test_agents_that_have_yet_to_probe_do_not_dilute_the_brake(cluster, kube, change):
    config = {"enableTaints": True, "health": {"conditions": change == "condition"}}
    master, names = cluster.fleet(40, "h100", config=config)
    master.kill()
    if change == "taint":
        with_a_gpu = match("gpu.device", name="Exists")
        cluster.rule("r", {"name": "gpus", "taints": [EVICT], "matchFeatures": with_a_gpu})
    watch = cluster.watch()
    master = cluster.master(config=config, env=impatient(cluster.folder))
    for name in names:
        master.report(name, without_nvml(facts_of("h100"), pending=True))
    early = names[:4]
    for name in early:
        master.report(name, facts_of("h100-lost"))
    eventually(lambda: kube.held() == early)
    states = json.dumps(watch.history())
    assert '"effect": "NoExecute"' not in states
    assert '"status": "False"' not in states


def test_a_section_that_will_never_come_is_not_waited_for():
    assert not Facts({"usb.device": TURNED_OFF, "cpu.model": NOT_SENT}).awaits_a_reading
    assert without_nvml(facts_of("t4"), pending=True).awaits_a_reading
    assert not without_nvml(facts_of("t4")).awaits_a_reading


def test_one_faulty_node_is_tainted_although_the_others_still_have_a_source_off(cluster, kube):
    terms = match("local.label", broken="Exists")
    cluster.rule("r", {"name": "q", "taints": [EVICT], "matchFeatures": terms})
    master, (first, *others) = cluster.fleet(5)
    # A new master has no last good facts to put in the place of those that are turned off.
    master.restart().configure({"core": {"featureSources": ["all", "-usb"]}})
    for name in others:
        master.report(name, Facts(facts_of("t4") | {"usb.device": TURNED_OFF}))
    master.report(first, facts_of("t4", local={"broken": "true"}))
    master.settle(first, *others)
    master.configure({"enableTaints": True})
    eventually(lambda: "example.com/evict:NoExecute" in kube.taints(first) or kube.held())
    assert kube.held() == []


def test_one_faulty_node_is_tainted_once_the_others_have_arrived(cluster, kube):
    terms = match("local.label", broken="Exists")
    cluster.rule("r", {"name": "q", "taints": [EVICT], "matchFeatures": terms})
    master, (first, *others) = cluster.fleet(5, config={"enableTaints": True})
    # The brake does not wait for a Node that can have no agent.
    kube.add_node("fargate", {"eks.amazonaws.com/compute-type": "fargate"})
    master.restart().report(first, facts_of("t4", local={"broken": "true"}))
    key = "example.com/evict:NoExecute"
    assert eventually(lambda: master.waiting(first))[key]["step"] == "survey"
    for name in others:
        master.report(name, facts_of("t4"))
    eventually(lambda: key in kube.taints(first))
    assert kube.held() == []


def impatient(folder):
    """For a leader that soon stops waiting for agents, so that a test sees what it does then."""
    patch = "import nodefacts_master.reconcile.readings as readings\nreadings._COUNT_PATIENCE = 3\n"
    return {"PYTHONPATH": str(write(folder / "impatient", {"sitecustomize.py": patch}))}
