"""A real master follows its files and objects through any edit."""

import asyncio

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_master.policy.files import gpu_config_files, wiring_files
from nodefacts_runtime import reloading
from tests.support import peers
from tests.support.common import F, N, eventually
from tests.support.kube import chart
from tests.support.machines import NFD_FOLDER, write
from tests.support.wire import facts_of

REPLICAS = N + "gpu.replicas"
SHARING = {"sharing": {"timeSlicing": {"resources": [{"name": N + "gpu", "replicas": 4}]}}}
# Each with a part of its message.
BAD_EDITS = {"a: !!bool x": "'!!bool'", "a: !!map [b]": "'!!map'"}


def config_errors(master):
    return "\n".join(master.ask("status")["master"]["configErrors"])


def test_the_configuration_and_topology_files_outlast_bad_edits(cluster, kube, file):
    racks = file("nodes: {n: [first]}", "map.yaml")
    rule = {"name": "r", "labels": {"site": "first"}}
    master = cluster.master(f"--topology-map={racks}", config={"sources": {"custom": [rule]}})
    kube.add_node("n")
    master.report("n", facts_of("t4"))
    before = kube.wait_for("n", {F + "site": "first", "alibabacloud.com/asw-id": "first"})
    for text, cause in BAD_EDITS.items():
        master.write_config(text)
        write(racks.parent, {racks.name: text})
        eventually(lambda cause=cause: config_errors(master).count(cause) == 2)
        assert kube.labels("n") == before
    master.configure({"sources": {"custom": [rule | {"labels": {"site": "second"}}]}})
    write(racks.parent, {racks.name: "nodes: {n: [second]}"})
    # The edit moves the only node that has the label.
    eventually(kube.held)
    cluster.cli("approve")
    kube.wait_for("n", {F + "site": "second", "alibabacloud.com/asw-id": "second"})
    assert config_errors(master) == ""


def test_rule_objects_are_followed_after_bad_edits(cluster, kube):
    master = cluster.master()
    kube.add_node("n")
    master.report("n", facts_of("t4"))
    release = {"release": {"op": "InRegexp", "value": ["(" * 5000]}}
    bad_edits = [
        {"labelsTemplate": "{{" + "(" * 5000 + "}}"},
        {"labels": {"\0": "@"}},
        {"matchFeatures": [{"feature": "kernel.version", "matchExpressions": release}]},
    ]
    for number, body in enumerate(bad_edits):
        cluster.rule("edited", {"name": f"bad-{number}"} | body)
        eventually(lambda number=number: f"bad-{number}" in str(master.ask("status")))
        cluster.rule("other", {"name": "r", "labels": {"edit": str(number)}})
        kube.wait_for("n", {F + "edit": str(number)})
    cluster.rule("edited", {"name": "r", "labels": {"mended": "true"}})
    kube.wait_for("n", {F + "mended": "true"})


def test_a_nodes_plans_go_on_after_a_bad_edit_in_custom_d(cluster, kube, box):
    machine, path = box("cpu"), f"{NFD_FOLDER}/custom.d/site"
    machine.write(path, "- {name: r, labels: {site: first}}")
    master = cluster.master()
    kube.add_node("node")
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {F + "site": "first"})
    for number, (text, cause) in enumerate(BAD_EDITS.items()):
        machine.write(path, text)
        eventually(lambda cause=cause: cause in str(master.status()["node"]["problems"]))
        machine.feature_file(f"edit={number}\n\0=".encode() + b"\xff")
        assert kube.wait_for("node", {F + "edit": str(number)})[F + "site"] == "first"
    machine.write(path, "- {name: r, labels: {site: second}}")
    kube.wait_for("node", {F + "site": "second"})


def test_a_followed_config_map_is_chosen_from_as_the_plugin_does(cluster, kube):
    values = "gpuConfig.configMap=slices,gpuConfig.namespace=default"
    rights = [one for one in chart(values) if one["metadata"]["name"] == "nodefacts-gpu-config"]
    files = peers.config_map("slices", {"any": SHARING})
    for found in (*rights, files):
        kube.create(found)
        cluster.stack.callback(kube.delete, f"{kube.path_of(found)}/{found['metadata']['name']}")
    kube.create(plugin := peers.gfd("slices", default=""))
    master, watch = cluster.master("--gpu-config-map=default/slices"), cluster.watch()
    for name, labels in (("plain", {}), ("asks", {N + "device-plugin.config": "any"})):
        kube.add_node(name, labels)
        master.report(name, facts_of("t4"))
    kube.wait_for("asks", {REPLICAS: "4", N + "gpu.product": "Tesla-T4-SHARED"})
    kube.wait_for("plain", {REPLICAS: "1", N + "mig.strategy": "single"})
    assert "SHARED" not in str(watch.history()["plain"])

    path = f"{kube.path_of(plugin)}/{plugin['metadata']['name']}"
    kube.patch(path, {"spec": peers.gfd("slices", default="any")["spec"]})
    kube.wait_for("plain", {REPLICAS: "4"})

    # The last setup stays while the DaemonSet is away, and a bad edit ends nothing.
    kube.delete(path)
    kube.patch(f"{kube.path_of(files)}/slices", {"data": {"any": "a: !!bool x"}})
    master.says("'!!bool'")
    kube.patch(f"{kube.path_of(files)}/slices", {"data": {"any": str(SHARING).replace("4", "8")}})
    assert kube.wait_for("plain", {REPLICAS: "8"})[N + "mig.strategy"] == "single"


def test_a_file_that_is_wrong_from_the_start_costs_only_the_nodes_that_choose_it(tmp_path):
    write(tmp_path, {"default": str(SHARING), "unused": "sharing: {mps: {}}"})
    configs = gpu_config_files(tmp_path).value
    assert configs.named("default").sharing.replicas == {"gpu": 4}
    assert "lists no resources" in configs.broken["unused"]


def test_an_include_that_no_file_can_be_named_is_refused(file):
    with pytest.raises(BadInput, match=r"line 1: Include .* cannot be a file's name"):
        wiring_files(slurm=file("Include a\0b\n"))


@pytest.mark.parametrize("failing", ["read", "parse"])
def test_a_fault_in_a_reader_ends_no_reload(failing, monkeypatch):
    monkeypatch.setattr(reloading, "POLL", 0)
    file = {"f": b"1"}

    def step(name, value):
        if name == failing and file["f"] == b"fault":
            raise KeyError("x")
        return value

    followed = reloading.Reloading(
        lambda: step("read", list(file.items())), lambda found: step("parse", (dict(found), []))
    )

    async def edit():
        task = asyncio.create_task(followed.follow(lambda: None))
        file["f"] = b"fault"
        while not (followed.error or task.done()):
            await asyncio.sleep(0)
        assert "KeyError('x')" in followed.error
        assert followed.value == {"f": b"1"}
        file["f"] = b"2"
        while followed.error:
            await asyncio.sleep(0)

    asyncio.run(edit())
    assert followed.value == {"f": b"2"}
