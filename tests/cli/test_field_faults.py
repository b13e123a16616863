"""The cases of tests/cases/field: faults that users of NFD and GFD have reported."""

import json
import platform
import shlex
import shutil
import subprocess
import tarfile

import pytest
import yaml

from tests.support.common import CASES, cli, problems_in

FIELD = CASES / "field"


def names_the_misplaced_key(view, stderr):
    assert "sharing.timeSlicing.renameByDefault" in stderr


def warns_of_keys_without_effect(view, stderr):
    for what in ("`devices`", "`rename`", "a second entry for 'gpu'"):
        assert f"{what} has no effect" in stderr


def names_ostree_version(view, stderr):
    (finding,) = view["findings"]
    assert finding["code"] == "operator-label-missing"
    assert "OSTREE_VERSION" in finding["message"]


def names_the_admission_plugin(view, stderr):
    (workload,) = view["workloads"]
    assert "ExtendedResourceToleration (GKE, EKS, AKS) adds" in str(workload["traps"])


def names_what_is_offered(view, stderr):
    (workload,) = view["workloads"]
    assert "The nodes offer nvidia.com/gpu.shared" in str(workload["traps"])
    assert "plugin" not in str(workload["traps"])


def places_every_group(view, stderr):
    assert view["workloads"]
    assert all(workload["matching"] == ["n1"] for workload in view["workloads"])


def weighs_the_unknown_kind(view, stderr):
    assert [one["workload"] for one in view["workloads"] if not one["matching"]] == ["raycluster/r"]


def warns_of_the_wildcard(view, stderr):
    assert "extraLabelNs takes no wildcard, so '*.example.com' has no effect" in stderr
    assert "ml.example.com/pool" not in view["labels"]


def warns_of_match_on(view, stderr):
    assert "rule 'meter': matchOn is the form that NFD dropped" in stderr
    assert "so the rule is skipped; rewrite the rule with matchFeatures" in stderr
    assert view["problems"] == []


def warns_of_the_unknown_key(view, stderr):
    assert "the unknown key 'id' has no effect" in stderr


def names_the_gpu_without_instances(view, stderr):
    assert "GPU 0 has MIG on and no instances" in problems_in(view)


def names_the_missing_file(view, stderr):
    assert "rule site/driver: " in problems_in(view)
    assert "modules.builtin" in problems_in(view)


# For the cases whose expectation is in words: the exit status, and the test of the output.
IN_WORDS = {
    "extra-ns-wildcard": (0, warns_of_the_wildcard),
    "legacy-matchon": (0, warns_of_match_on),
    "mig-on-no-instances": (0, names_the_gpu_without_instances),
    "no-modules-builtin": (0, names_the_missing_file),
    "share-unknown-key": (0, warns_of_the_unknown_key),
    "share-misplaced": (0, names_the_misplaced_key),
    "share-per-device": (0, warns_of_keys_without_effect),
    "rhcos-check": (0, names_ostree_version),
    "why-gpu-taint": (1, names_the_admission_plugin),
    "why-other-resource": (1, names_what_is_offered),
    "why-raycluster": (0, places_every_group),
    "why-skips-silently": (1, weighs_the_unknown_kind),
}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FIELD.glob("*/case.yaml")))
def test_a_fault_from_the_field(name, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(FIELD / name, tmp_path / name))
    case = yaml.safe_load((folder / "case.yaml").read_text())
    if (folder / "root.tar.gz").exists():
        with tarfile.open("root.tar.gz") as archive:
            archive.extractall("root", filter="tar")
    if "library" in case:
        if not shutil.which("cc"):
            pytest.skip("there is no C compiler")
        library = folder / case["library"].replace("x86_64", platform.machine())
        library.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, FIELD / "stub.c"], check=True)
    expected = case["expect"]
    status, check = IN_WORDS.get(name, (0, None))
    assert status == expected.get("exit", status)
    result = cli(*shlex.split(case["command"]), status=status)
    view = json.loads(result.stdout)
    if check:
        check(view, result.stderr)
    # A case with `or` has two right results, and a check stands for the second.
    if "labels" in expected and not (check and "or" in expected):
        assert {key: view["labels"].get(key) for key in expected["labels"]} == expected["labels"]
    elif not check:
        (part,) = expected.keys() - {"exit"}
        assert view[part] == expected[part]
