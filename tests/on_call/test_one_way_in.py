"""`status` sums up the other commands, and `status NODE` is a page."""

from nodefacts_core.facts.model import Feature, ok
from nodefacts_master.reconcile.gauges import MOST_FAULT_SERIES
from tests.support.common import cli, cli_json, eventually, refused
from tests.support.on_call import t4


def test_status_agrees_with_health_check_and_outliers(cluster, kube):
    master, names = cluster.fleet(7, "t4", "--leader-elect")
    for name in names:
        kube.patch(
            f"/api/v1/nodes/{name}/status",
            {"status": {"allocatable": {"nvidia.com/gpu": "3" if name == "n02" else "1"}}},
        )
    master.report("n00", t4(0, 79))
    master.report("n01", t4(0) | {"memory.size": ok(Feature(attributes={"total_gib": "1"}))})
    master.settle(*names)

    view = cluster.cli_json("status")
    checked, odd = cluster.cli_json("check", status=1), cluster.cli_json("outliers", status=1)
    overview, lines = view["overview"], {one["name"]: one for one in view["nodes"]}
    assert overview["check"] == {"errors": checked["errors"], "warnings": checked["warnings"]}
    assert (overview["outliers"], lines["n01"]["differsIn"]) == (1, [odd["outliers"][0]["trait"]])
    assert (overview["health"]["failing"], lines["n00"]["health"]) == (1, "failing")
    assert lines["n02"]["findings"] == ["allocatable-mismatch"]

    text = cluster.cli("status").stdout
    rows = text.splitlines()[1:5]
    for word, row in zip(("failing", "outlier", "1 finding"), rows, strict=False):
        assert [one for one in rows if word in one] == [row]
    _, _, of_health = (
        cluster.cli("health", status=1).stdout.splitlines()[-1].rstrip(".").partition(": ")
    )
    assert f"nodefacts health    {of_health}\n" in text
    assert "`nodefacts status n00`" in text
    assert "[allocatable-mismatch]" in cluster.cli("status", "n02").stdout
    assert "on its peers" in cluster.cli("status", "n01").stdout

    # The usual kubeconfig may be of another cluster than that master's.
    assert "give --kubeconfig" in master.ask("status")["overview"]["notRun"]["check"]
    assert cli_json("status", "--master", master.query, cluster.kubeconfig)["overview"] == overview
    assert "did you mean n0" in refused("status", "n0", cluster.kubeconfig)


def test_the_page_of_a_node_that_has_not_reported_comes_from_its_record(cluster, kube):
    master, _ = cluster.fleet(1)
    master.report("n00", t4(0, 79))
    master.settle("n00")
    (before,) = master.ask("status", "n00")["gpus"]
    master.restart()
    kube.add_node("bare")
    page = master.ask("status", "n00")
    assert (page["gpus"], page["podsUnknown"]) == ([before], "the node's agent is not connected")
    assert "Xid 79" in cli("status", "n00", "--master", master.query).stdout
    eventually(lambda: "bare" in master.status())
    assert "has never reported" in cli("status", "bare", "--master", master.query).stdout


def test_the_series_are_bounded_and_name_every_node_first(cluster, kube):
    master, names = cluster.fleet(7)
    # The faults of one check on one device are one series, so these have a device each.
    for name in names:
        facts = t4(1, *[79] * 90)
        for number, line in enumerate(facts.instances("health.log")):
            line["device"] = f"0000:{number:02x}:00.0"
        master.report(name, facts)
    master.settle(*names)
    assert master.metric("fault") == MOST_FAULT_SERIES
    assert master.metric("series_left_out", metric="fault") == 7 * 90 - MOST_FAULT_SERIES
    assert all(master.metric("fault", node=name) for name in names)
