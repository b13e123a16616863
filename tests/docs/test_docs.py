"""The manual's lists are whole, its links lead somewhere, and its examples work."""

import re

import pytest

from nodefacts_core.config import cluster as main
from nodefacts_core.config import device_plugin as gpu
from nodefacts_core.config.table import ConfigKey
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.labelers.host import LABELERS
from nodefacts_core.reports import check
from nodefacts_core.reports.emit import CONSUMERS
from nodefacts_fakes.hardware.catalog import machine_names
from tests.support.common import CASES, ROOT, F, N, cli_json, labels_of, under

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def named_in(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def example(page, start):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(block for block in blocks if block.startswith(start))


def test_every_key_feature_and_finding_is_listed():
    plugin_keys = (name for name, entry in gpu.KEYS.items() if isinstance(entry, ConfigKey))
    assert {*main.KEYS, *plugin_keys} <= named_in("configuration.md")
    assert set(FEATURES) <= named_in("rules.md")
    _, checks, tried = re.split(
        "## Checks|## What has been tried", (ROOT / "docs/health.md").read_text()
    )
    for section in (checks, tried):
        assert set(CHECKS) <= set(re.findall(r"`([^`\n]+)`", section))
    assert {one.code for one in check.CHECKS} <= named_in("troubleshooting.md")
    assert set(CONSUMERS) <= named_in("topology.md")


def test_every_label_is_listed(file):
    names = named_in("labels.md")
    listed = re.compile(
        "|".join(re.sub("<.*?>", ".+", re.escape(name)) for name in names if name[0] != "<")
    )
    machines = [[f"--fake={name}"] for name in machine_names()]
    machines += [[f"--root={path}"] for path in CASES.glob("hosts/*/root.tar.gz")]
    machines += [
        ["--fake=a100-mig", "--config", file(f"gpu: {{migStrategy: {s}}}", s)]
        for s in ("single", "mixed")
    ]
    keys = {key.partition("/")[2] for flags in machines for key in labels_of(*flags)}
    assert [key for key in keys if not listed.fullmatch(key)] == []
    assert all(any(name.startswith(labeler.prefix) for name in names) for labeler in LABELERS)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            plain = [re.sub(r"[^\w -]", "", title.lower()) for title in titles]
            assert anchor in [title.replace(" ", "-") for title in plain], f"{target}#{anchor}"


def test_the_examples_in_the_manual(file):
    rule = file(example("rules.md", "apiVersion"))
    assert labels_of("--fake=h100", "--rules", rule)["example.com/gpu-size"] == "large"
    health = file(example("health.md", "health:"), "health")
    assert labels_of("--fake=h100", "--config", health)[F + "gpu-health"] == "ok"
    gpus = file(example("configuration.md", "nvml:"))
    root = file("ID=x", "root/etc/os-release").parents[1]
    assert labels_of("--root", root, "--gpus", gpus)[N + "gpu.product"] == "NVIDIA-L4"


def test_the_example_rules(box, file):
    def view(*hardware):
        flags = ("--rules", ROOT / "deploy/examples", "--config", file("enableTaints: true"))
        return cli_json("labels", *hardware, *flags)

    h100, t4 = view("--fake=h100"), view("--fake=t4")
    names = {
        key.partition("/")[2].partition("-")[0] for key in under("example.com/", h100["labels"])
    }
    assert names == {"gpu", "cuda", "vbios", "gpudirect"}
    assert h100["extendedResources"] == {"example.com/numa-nodes": "2"}
    assert "example.com/gpu-class" not in t4["labels"]
    assert h100["taints"] == h100["problems"] == t4["problems"] == []
    machine = box("h100")
    with machine.nvml() as nvml:
        nvml["devices"][3]["errors"] = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
    broken = view(*machine.flags)
    taints = [taint["key"] for taint in broken["taints"]]
    assert taints == ["example.com/gpu-lost", "example.com/hardware-fault"]
    assert broken["labels"][F + "gpu-health"] == "degraded"


def test_the_metrics_that_take_the_place_of_nfds_are_documented():
    ours = {name for name in named_in("migrate.md") if name.startswith("nodefacts_")}
    assert len(ours) >= 10
    assert {name.removeprefix("nodefacts_") for name in ours} <= named_in("monitoring.md")
