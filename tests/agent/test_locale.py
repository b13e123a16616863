"""What the agent and its probe read does not depend on the locale."""

import json
import os
import subprocess

import pytest

from nodefacts_fakes.cluster.processes import nodefacts
from tests.support.common import F
from tests.support.machines import NFD_FOLDER

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}


def in_ascii(*arguments):
    command = nodefacts(*map(str, arguments))
    ended = subprocess.run(command, env=os.environ | ASCII, capture_output=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture
def machine(box):
    machine = box("t4")
    with machine.nvml() as nvml:
        for device in nvml["devices"]:
            device["name"] = "Tésla T4"
    machine.feature_file("rack=r7", name="café")
    machine.write("boot/général", "CONFIG_NO_HZ=y\nCONFIG_OURS=y\n")
    machine.write(
        f"{NFD_FOLDER}/custom.d/é/règle",
        "- {name: r, labels: {accent: read}, matchFeatures: "
        "[{feature: gpu.device, matchExpressions: [name=Tésla T4]}]}",
    )
    return machine


def test_names_with_accents_are_read(machine, file):
    config = file("sources: {kernel: {kconfigFile: /boot/général, configOpts: [OURS]}}")
    view = json.loads(in_ascii("labels", *machine.flags, "--config", config, "-o", "json"))
    wanted = {F + "accent": "read", F + "rack": "r7", F + "kernel-config.OURS": "true"}
    assert wanted.items() <= view["labels"].items()
    assert view["problems"] == []


def test_a_snapshot_keeps_them(machine, tmp_path):
    in_ascii("snapshot", *machine.flags, archive := tmp_path / "node.tar.gz")
    labels = json.loads(in_ascii("labels", "--root", archive, "-o", "json"))["labels"]
    assert (labels[F + "accent"], labels[F + "rack"]) == ("read", "r7")
