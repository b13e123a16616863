"""Changes that would evict workloads from many nodes wait for a person."""

from tests.support.common import OURS, F, eventually, match
from tests.support.kube import NFD_API, NODES
from tests.support.wire import facts_of, without_nvml

PCI = F + "pci-10de.present"
EVICT = {"key": "example.com/evict", "effect": "NoExecute"}


def fleet(cluster, size, **options):
    master, names = cluster.master(**options), [f"n{number:02}" for number in range(size)]
    for name in names:
        cluster.kube.add_node(name)
        master.report(name, facts_of("t4"))
    master.settle(*names)
    return master, names


def having(kube, key, part="labels"):
    return [n["metadata"]["name"] for n in kube.items(NODES) if key in n["metadata"].get(part, {})]


def held(kube):
    return having(kube, OURS + "held", "annotations")


def test_the_third_loss_is_held_through_a_restart_until_approved(cluster, kube):
    master, names = fleet(cluster, 10)
    for name in names[:4]:
        master.report(name, facts_of("cpu"))
        # All else flows: the kernel's new version, and the loss of labels that are not protected.
        kube.wait_for(name, {F + "kernel-version.major": "6", "nvidia.com/gpu.count": None})
        eventually(lambda name=name: PCI not in kube.labels(name) or name in held(kube))
    assert (having(kube, PCI), held(kube)) == (names[2:], names[2:4])
    assert PCI in master.status()["n02"]["held"]
    assert "nodefacts approve" in master.explain("n02", PCI)["note"]
    assert master.metric("changes_held") > 0
    eventually(lambda: kube.events("ChangeHeld"))

    master.restart()
    for index, name in enumerate(names):
        master.report(name, facts_of("cpu" if index < 4 else "t4", local={"again": "true"}))
    eventually(lambda: having(kube, F + "again") == names)
    assert len(cluster.cli_json("approve", "--dry-run")["nodes"]) == 2
    assert having(kube, PCI) == names[2:]
    cluster.cli("approve")
    eventually(lambda: (having(kube, PCI), held(kube)) == (names[4:], []))


def test_a_policy_that_takes_a_label_from_all_is_held_before_its_first_write(cluster, kube):
    master, names = fleet(cluster, 2)
    watch = cluster.watch()
    master.configure({"sources": {"pci": {"deviceClassWhitelist": ["02"]}}})
    eventually(lambda: held(kube) == names)
    assert having(kube, F + "pci-0200_8086.present") == names
    master.configure({})
    eventually(lambda: held(kube) == [])
    assert PCI not in watch.lost_labels()


def test_a_bad_policy_that_arrives_with_a_new_master_is_held_too(cluster, kube):
    master, names = fleet(cluster, 4)
    master.kill()
    master = cluster.master(config={"core": {"labelSources": ["all", "-pci"]}})
    for name in names:
        master.report(name, facts_of("t4"))
    eventually(lambda: held(kube) == names)
    assert having(kube, PCI) == names


def test_no_execute_taints_are_braked_and_others_are_not(cluster, kube):
    master, names = fleet(cluster, 4, config={"enableTaints": True})
    cluster.rule("r", {"name": "all", "taints": [EVICT, EVICT | {"effect": "NoSchedule"}]})
    eventually(lambda: held(kube) == names)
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
    master, names = fleet(cluster, 3, config={"enableTaints": True})
    cluster.rule(
        "r", {"name": "t4", "taints": [EVICT], "matchFeatures": match("gpu.device", name="Exists")}
    )
    eventually(lambda: held(kube) == names)
    writes = cluster.node_writes()
    master.restart()
    for facts in (without_nvml(facts_of("t4"), pending=True), facts_of("t4")):
        for name in names:
            master.report(name, facts)
            master.settle(name)
    master.report(names[-1], facts_of("t4", local={"last": "word"}))
    eventually(lambda: cluster.node_writes() == [*writes, names[-1]], cluster.node_writes)
    assert (held(kube), any(map(kube.taints, names))) == (names, False)


def test_a_small_gpu_pool_in_a_large_cluster_is_braked_too(cluster, kube):
    for number in range(40):
        kube.add_node(f"plain-{number}")
    _, names = fleet(cluster, 3, config={"enableTaints": True})
    cluster.rule(
        "r", {"name": "t4", "taints": [EVICT], "matchFeatures": match("gpu.device", name="Exists")}
    )
    eventually(lambda: held(kube) == names)


def test_the_operators_labels_stay_while_the_pci_label_is_held(cluster, kube):
    master, names = fleet(cluster, 4, config={"gpu": {"operatorLabels": True}})
    for name in names:
        master.report(name, facts_of("cpu"))
        eventually(lambda name=name: PCI not in kube.labels(name) or name in held(kube))
    assert having(kube, "nvidia.com/gpu.deploy.driver") == having(kube, PCI) == names[2:]
