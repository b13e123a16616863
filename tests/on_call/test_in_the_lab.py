"""The alerts and the dashboard under a real Prometheus, and the lab's own commands."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from nodefacts_fakes.cluster.processes import Process, free_port
from tests.support.cluster import http_get
from tests.support.common import ROOT, F, cli, eventually, refused
from tests.support.kube import CHART
from tests.support.lab import lab
from tests.support.prometheus import program

ALERTS = CHART / "files/alerts.yaml"
ALERT_CASES = ROOT / "tests/deploy/alert_cases.yaml"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with lab(tmp_path_factory.mktemp("on-call") / ".lab") as running:
        yield running


@pytest.fixture
def ask_prometheus(kube, tmp_path):
    target = (kube.plane.folder / "metrics-address").read_text().strip()
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "nodefacts", "static_configs": [{"targets": [target]}]}],
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    port = free_port()
    flags = (f"--config.file={tmp_path}/config.yaml", f"--storage.tsdb.path={tmp_path}/data")
    server = Process(
        [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"],
        tmp_path / "prometheus.log",
    )

    def ask(query):
        status, text = http_get(port, f"/api/v1/query?{urlencode({'query': query})}")
        assert status == 200, text
        return [one["metric"] for one in json.loads(text)["data"]["result"]]

    try:
        server.wait_until(lambda: http_get(port, "/-/ready")[0] == 200)
        yield ask
    finally:
        server.kill()


def test_promtool_passes_the_cases_and_they_cover_every_alert():
    ran = subprocess.run(
        [program("promtool"), "test", "rules", ALERT_CASES], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == set(
        re.findall(r"Nodefacts\w+", ALERT_CASES.read_text())
    )


def test_prometheus_answers_every_query_of_the_dashboard(kube, ask_prometheus):
    folder = kube.plane.folder
    assert ask_prometheus("nodefacts_node_silent") == []
    cli("lab", "add", "new-1", "--fake=gb200", f"--dir={folder}")
    cli("lab", f"--dir={folder}", "break", "new-1", "--fault=nvlink", "--gpu=2")
    # The agent of this node is never heard, so it falls silent.
    kube.add_node("unheard", {F + "gpu-health": "ok", "kubernetes.io/os": "linux"})
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("health:", "health:\n  silence: 8s"))

    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = {one["title"]: target["expr"] for one in panels for target in one["targets"]}
    for query in queries.values():
        eventually(
            lambda query=query: ask_prometheus(query.replace("$__rate_interval", "1m")),
            lambda query=query: query,
        )
    failing = {"node": "new-1", "device": "0000:12:00.0", "check": "xid", "remedy": "reset"}
    assert failing | {"level": "fail"} in ask_prometheus(queries["Open faults, by node and device"])
    assert {"node": "unheard"} in ask_prometheus(queries["Silent nodes"])
    alerts = 'ALERTS{alertname="NodefactsHardwareFailing"}'
    eventually(lambda: any(failing.items() <= one.items() for one in ask_prometheus(alerts)))


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (("break", "h100-9"), "did you mean h100-"),
        (("break", "cpu-1"), "has no NVIDIA GPU"),
        (("repair", "t4-1", "--gpu=1"), "has the GPUs 0 to 0"),
        (("break", "h100-2", "--fault=nvlink"), "in no NVLink domain"),
        (("add", "t4-1"), "already"),
        (("add", "x", "--fake=h10"), "did you mean h100"),
    ],
)
def test_a_wrong_order_is_refused(kube, words, why):
    assert why in refused("lab", *words, f"--dir={kube.plane.folder}")


def test_an_order_needs_a_running_lab(tmp_path):
    assert "no lab is ready" in refused("lab", "reboot", "n", f"--dir={tmp_path}")
    assert "give --dir" in refused("lab")
