"""The cases of tests/cases/faults: hardware faults that users of other monitors have reported."""

import json
import shlex
import shutil
import tarfile

import pytest
import yaml

from tests.support.common import CASES, cli, problems_in

FAULTS = CASES / "faults"
# For the expectations that are in words: what the problems must name. Nothing means no problem.
NAMED = {
    "amd-card-without-driver": "0000:43:00.0",
    "amd-ras-aca": "0000:41:00.0",
    "nic-without-driver": "0000:61:00.0",
    "pcie-upstream-link": "0000:45:01.0 to 0000:46:00.0, is 16 GT/s, and could be 32 GT/s",
    "xid-all-clear": "",
    "nvswitch-bridge-ports": "",
}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FAULTS.glob("*/case.yaml")))
def test_a_reported_fault_and_its_snapshot(name, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(FAULTS / name, tmp_path / name))
    case = yaml.safe_load((folder / "case.yaml").read_text())
    with tarfile.open("root.tar.gz") as archive:
        archive.extractall("root", filter="tar")
    command = shlex.split(case["command"])
    view, labels = json.loads(cli(*command).stdout), case["expect"].get("labels", {})
    assert {key: view["labels"].get(key) for key in labels} == labels
    assert name in NAMED or "problems" not in case["expect"]
    if NAMED.get(name):
        assert NAMED[name] in problems_in(view)
    elif name in NAMED:
        assert view["problems"] == []
    cli("snapshot", "saved.tar.gz", *command[1:])
    assert json.loads(cli("labels", "--root", "saved.tar.gz", "-o", "json").stdout) == view
