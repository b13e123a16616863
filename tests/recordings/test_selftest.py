"""`selftest`: on what a real H200 has answered, and on NVIDIA's own programs where they are."""

import os
import shutil
import tarfile

import pytest
import yaml

from tests.support.common import cli, cli_json, refused
from tests.support.machines import write
from tests.support.recorded import H200, MOCK, flags_for, needs_mock, query

REAL = ("--root", H200 / "snapshot.tar.gz")


def fields(view, result):
    return {one["field"] for one in view["fields"] if one["result"] == result}


@pytest.mark.parametrize("form", ["q.txt", "q.xml"])
def test_the_probe_and_nvidia_smi_agreed_on_a_real_gpu(form):
    view = cli_json("selftest", *REAL, *flags_for(H200 / form, H200 / "query.csv"))
    assert len(fields(view, "agrees")) > 35
    assert fields(view, "not-compared") == {"nvlinks"}
    assert {"retired_pages.pending", "fabric.state"} <= fields(view, "unsupported")


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"FB Memory Usage/Total": "1000 MiB"}, "memory_mib"),
        ({"Product Name": "NVIDIA H100"}, "name"),
        ({"Remapped Rows/Pending": "Yes"}, "remapped_rows.pending"),
        ({"DRAM Uncorrectable": "1"}, "ecc_uncorrected"),
        ({"SW Thermal Slowdown": "Active"}, "sw_thermal_slowdown"),
        ({"Replays Since Reset": "7"}, "pcie.replays"),
        ({"Single Bit ECC": "0"}, "retired_pages.single_bit"),
        ({"TPC Repair Pending": "N/A"}, "tpc_repair_pending"),
        ({"Fabric/State": "Completed"}, "fabric.state"),
        ({"GPU Recovery Action": "Something New"}, "recovery_action"),
    ],
    ids=str,
)
def test_a_field_that_differs_is_named(file, changes, field):
    flags = (*REAL, *flags_for(file(query(changes))))
    assert fields(cli_json("selftest", *flags, status=1), "differs") == {field}
    assert field in cli("selftest", *flags, status=1).stdout.partition("Not supported")[0]


def test_a_gpu_that_only_one_side_has(file):
    view = cli_json("selftest", *REAL, *flags_for(file(query(gpus=2))), status=1)
    assert fields(view, "differs") == {"gpus"}


@pytest.mark.parametrize("output", ["table", "json"])
def test_no_serial_or_uuid_is_printed(box, file, output):
    machine = box("gb200")
    gpu = yaml.safe_load((machine.root / "gpus.yaml").read_text())["nvml"]["devices"][0]
    theirs = flags_for(file(query({"Serial Number": "1653000000001"})))
    text = cli("selftest", *machine.flags, *theirs, "-o", output, status=1).output
    assert "serial" in text
    for secret in (gpu["serial"], gpu["uuid"], gpu["fabric"]["cluster_uuid"], "1653000000001"):
        assert secret not in text


def test_it_asks_the_nvidia_smi_on_the_path_and_only_reads(tmp_path, monkeypatch):
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n[ "$1" != -q ] || cat {H200}/q.txt\n'
    write(tmp_path, {"nvidia-smi": script})
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert "memory_mib" in fields(cli_json("selftest", *REAL), "agrees")
    asked = (tmp_path / "asked").read_text().splitlines()
    assert asked == ["--help-query-gpu", "-q", "-L", "nvlink -s", "nvlink -e"]


def test_nothing_to_compare_is_no_pass(file, monkeypatch):
    log = flags_for(file("[    1.000000] Linux version 6.8.0\n"))
    assert "holds no output of nvidia-smi" in refused("selftest", *REAL, *log)
    theirs = flags_for(H200 / "q.txt")
    assert "cannot read NVML" in refused("selftest", "--fake=no-driver", *theirs, status=1)
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "give its output to --recording" in refused("selftest", *REAL, status=1)


@pytest.fixture
def host(tmp_path):
    """The driver is where the GPU Operator puts it, and on no path of ours, as in the pod."""
    with tarfile.open(H200 / "snapshot.tar.gz") as archive:
        archive.extractall(root := tmp_path / "host", filter="tar")
    shutil.rmtree(root / "nodefacts")
    for name, folder in (("libnvidia-ml.so.1", "usr/lib64"), ("nvidia-smi", "usr/bin")):
        (place := root / "run/nvidia/driver" / folder).mkdir(parents=True)
        shutil.copy(MOCK / name, place)
    return root


@needs_mock
@pytest.mark.parametrize("profile", ["a100", "b200", "gb200", "gb300", "h100", "l40s", "t4"])
def test_it_agrees_with_the_real_nvidia_smi_on_the_mock(host, monkeypatch, profile):
    monkeypatch.setenv("MOCK_NVML_CONFIG", str(MOCK / f"configs/mock-nvml-config-{profile}.yaml"))
    view = cli_json("selftest", "--root", host)
    assert {"name", "memory_mib", "compute_capability", "pcie.width"} <= fields(view, "agrees")


@needs_mock
def test_the_real_nvidia_smi_is_made_to_differ(host, monkeypatch):
    config = MOCK / "configs/mock-nvml-config-h100.yaml"
    monkeypatch.setenv("MOCK_NVML_CONFIG", str(config))
    changed = {"version": 1, "devices": {"0": {"pcie": {"current_link_width": 8}}}}
    program = host / "run/nvidia/driver/usr/bin/nvidia-smi"
    script = f'#!/bin/sh\nMOCK_NVML_OVERRIDES={host}/changed.yaml exec {MOCK}/nvidia-smi "$@"\n'
    write(host, {"changed.yaml": yaml.safe_dump(changed), program: script})
    program.chmod(0o755)
    assert fields(cli_json("selftest", "--root", host, status=1), "differs") == {"pcie.width"}
