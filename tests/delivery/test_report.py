"""The page of `report`, made through a real master and read in a real browser."""

import base64
import re
from datetime import UTC, datetime, timedelta

import pytest

from nodefacts.render.report import as_page
from nodefacts_core.ledger.episode import Episode, Metadata, Spec
from nodefacts_core.reports.fleet_report import DrawnNode, Finding, Mark, RailHost
from nodefacts_core.reports.health import Standing
from nodefacts_core.reports.report_layout import layout_of
from nodefacts_core.reports.timeline import timeline_of
from nodefacts_fakes.hardware.fabric import Fabric
from tests.support.browser import browser, needs_chromium
from tests.support.common import cli, eventually, refused
from tests.support.defects import ADAPTERS, DEFECTS, as_reported, of_gpus, tray, with_files
from tests.support.kube import FAULTS

HOSTILE = """"'></td></style><script>window.owned=1</script><img src=owned.png onerror=owned=1>"""
NOW = datetime(2027, 1, 3, 10, 30, tzinfo=UTC)
# The signs of each node's boxes, and the text of each row of some part of the page.
BOXES = """Object.fromEntries([...document.querySelectorAll('#racks td.gpus')].map(
    cell => [cell.previousElementSibling.textContent, cell.textContent]))"""
ROWS = """[...document.querySelectorAll('#%s tr')].map(
    row => [...row.cells].map(cell => cell.innerText).join(' ').replace(/\\s+/g, ' ').trim())"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


def report(master, cluster, page, *flags):
    return cli("report", page, *flags, "--master", master.query, cluster.kubeconfig).stdout


def rails(file, swapped):
    fabric, leaves = Fabric(), [f"leaf{rail}" for rail in range(4)]
    fabric.join(leaves, ["spine"])
    for number in range(1, 19):
        fabric.plug(f"tray-{number:02}", leaves)
    fabric.hosts[swapped][:2] = ["leaf1", "leaf0"]
    return f"--ibnetdiscover={file(''.join(fabric.records()), 'dump')}"


@needs_chromium
def test_a_request_and_an_error_would_be_noticed(tab, file):
    visit = tab.visit(file(f"{HOSTILE}<script>fails()</script>", "bad.html"))
    assert [url.rpartition("/")[2] for url in visit.requests] == ["owned.png"]
    assert (bool(visit.errors), tab.value("window.owned")) == (True, 1)


@needs_chromium
def test_a_rack_with_its_defects(tab, rack, cluster, kube, file, tmp_path):
    defects = {
        "tray-03": [DEFECTS["odd-vbios"][0]],
        "tray-05": [DEFECTS["three-gpus"][0]],
        "tray-12": [of_gpus(0, remapped_rows={"failure": True})],
    }
    master, names = rack(
        18, flags=[rails(file, "tray-09")], skip=[18], agents=True, defects=defects
    )
    good = cli("expect", names[0], "-l", "rack=r12", "--nodes=18", "--master", master.query)
    eventually(lambda: kube.get(FAULTS)["items"] and master.status()["tray-09"]["problems"])
    page = tmp_path / "rack.html"

    def shows_the_ledger():
        report(master, cluster, page, "--expect", file(good.stdout))
        return "1 failure and" in page.read_text()

    eventually(shows_the_ledger)
    assert tab.visit(page) == ([], [])
    assert tab.value("document.querySelector('h1').innerText") == "4 of 17 nodes need attention"
    odd = {"tray-03": "✓✓!✓", "tray-05": "✓✓\N{EN DASH}✓", "tray-12": "✕✓✓✓"}
    assert tab.value(BOXES) == dict.fromkeys(names, "✓✓✓✓") | odd
    findings = "\n".join(tab.value(ROWS % "findings"))
    for expected in (
        "has 17 nodes, and should have 18 Check that the missing nodes have booted",
        "tray-03: expected 97.00.82.00.0F, and found 97.00.70.00.01 on GPU 2 .* Flash the VBIOS",
        "tray-05: expected 4, and found 3 .* Look for the GPU",
        "tray-09: swapped rails: mlx5_0 is on leaf1",
    ):
        assert len(re.findall(expected, findings)) == 1, expected
    assert "its peers have 97" not in findings
    by_rail = {"tray-09 ✕ on leaf1 ✕ on leaf0 ✓ ✓", "tray-18 (not in the cluster) ✓ ✓ ✓ ✓"}
    assert by_rail <= set(tab.value(ROWS % "rails"))
    assert {"VBIOS 97.00.82.00.0F 17", "97.00.70.00.01 tray-03 1"} <= set(
        tab.value(ROWS % "versions")
    )
    assert re.search("tray-12 .* remap-failure a bad row .* open", tab.value(ROWS % "time")[1])


@needs_chromium
def test_a_nodes_text_stays_text(tab, rack, cluster, box, file, tmp_path):
    master, names = rack(5)
    expect = file(cli("expect", names[0], "-l", "rack=r12", "--master", master.query).stdout)
    files = {
        "sys/devices/virtual/dmi/id/bios_version": f"`{HOSTILE}`\N{RIGHT-TO-LEFT OVERRIDE}",
        "sys/devices/virtual/dmi/id/product_name": HOSTILE,
        f"{ADAPTERS}/mlx5_1/fw_ver": HOSTILE,
    }
    plants = (with_files(files), of_gpus(1, name=HOSTILE), of_gpus(2, vbios="{{ 7 * 7 }}</b>"))
    master.report(names[1], as_reported(tray(box, "hostile", *plants)))
    report(master, cluster, page := tmp_path / "page.html", "--expect", expect)
    # The escaping must hold by itself, as in a mail program that drops the page's policy.
    tab.call("Page.setBypassCSP", enabled=True)
    assert tab.visit(page) == ([], [])
    tab.call("Page.setBypassCSP", enabled=False)
    assert tab.value("window.owned") is None
    assert tab.value("document.querySelectorAll('script, img').length") == 0
    text = tab.value("document.body.innerText")
    assert text.count(HOSTILE) >= 6
    assert "{{ 7 * 7 }}</b>" in text
    assert "\N{RIGHT-TO-LEFT OVERRIDE}" not in text


@needs_chromium
def test_5000_nodes_that_all_fail_differently_fit_a_few_sheets(tab, tmp_path):
    names = [f"gpu-{number:04}.hall-2.training.example.com" for number in range(5000)]
    leaves = {f"mlx5_{rail}": f"leaf{rail}" for rail in range(8)}
    view = {
        "time": "2027-01-03T10:30:00Z",
        "nodes": [
            DrawnNode(name, f"Rack {number // 8}", Standing.FAILING, [Mark.FAIL] * 8)
            for number, name in enumerate(names)
        ],
        "findings": [
            Finding(name, Mark.FAIL, f"check-{kind}", f"{'a long line ' * 15}{name}", "look")
            for name in names
            for kind in range(4)
        ],
        "spreads": [],
        "rails": [
            {
                "name": f"leaf-{start}",
                "rails": leaves,
                "hosts": [RailHost(name, True, {"mlx5_1": ""}) for name in names[start::200]],
            }
            for start in range(200)
        ],
        "timeline": timeline_of([], NOW.timestamp()),
        "notes": [],
    }
    (page := tmp_path / "page.html").write_text(as_page(view, layout_of(view), []), "utf-8")
    assert page.stat().st_size < 5e6
    assert tab.visit(page) == ([], [])
    assert len(tab.value(BOXES)) == 5000
    assert tab.value("document.documentElement.scrollWidth <= innerWidth")
    printed = base64.b64decode(tab.call("Page.printToPDF")["data"])
    assert 1 < len(re.findall(rb"/Type /Page\b", printed)) < 15


def test_a_sound_fleet_and_a_page_that_cannot_be_written(rack, cluster, file, tmp_path):
    master, _ = rack(2, agents=True)
    page, asking = tmp_path / "page.html", ("--master", master.query, cluster.kubeconfig)
    report(master, cluster, page)
    assert "2 nodes, and no finding" in (before := page.read_text())
    assert "no node with an agent matches" in refused("report", page, "-l", "x", *asking, status=1)
    assert page.read_text() == before
    assert "cannot write" in refused("report", tmp_path / "no/page.html", *asking)
    kept = file("expect: []", "rack.yaml")
    assert "does not end in .html" in refused("report", kept, *asking)


@pytest.mark.parametrize(
    ("ages", "unit", "periods", "counted", "earlier"),
    [
        pytest.param([], "hour", 24, {}, 0, id="none"),
        pytest.param([0, 0.2, 23], "hour", 24, {-1: 2, -24: 1}, 0, id="within-a-day"),
        pytest.param([0, 24], "day", 14, {-1: 1, -2: 1}, 0, id="longer"),
        pytest.param([20 * 24], "day", 21, {-21: 1}, 0, id="weeks"),
        pytest.param([0, 200 * 24], "day", 90, {-1: 1}, 1, id="before-the-chart"),
        pytest.param([-5], "hour", 24, {-1: 1}, 0, id="a-clock-that-was-ahead"),
    ],
)
def test_faults_over_time(ages, unit, periods, counted, earlier):
    fault = {"node": "n", "check": "xid", "level": "fail", "remedy": "reset"}
    episodes = [
        Episode(Metadata("e"), Spec(**fault, opened_at=NOW - timedelta(hours=age))) for age in ages
    ]
    found = timeline_of(episodes, NOW.timestamp())
    assert (found["unit"], len(found["periods"]), found["earlier"]) == (unit, periods, earlier)
    by_place = enumerate(found["periods"], -periods)
    assert {place: one["failures"] for place, one in by_place if one["failures"]} == counted
