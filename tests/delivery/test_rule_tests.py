"""`nodefacts test`."""

import json

import pytest

from tests.support.common import ROOT, cli, cli_json, match, refused, rule_manifest
from tests.support.recorded import H200

EXAMPLES = ROOT / "deploy/examples"
RULES = [
    {
        "name": "large",
        "labels": {"example.com/size": "large"},
        "matchFeatures": [
            {
                "feature": "gpu.device",
                "matchExpressions": {"memory_mib": {"op": "Gt", "value": ["65536"]}},
            }
        ],
    },
    {
        "name": "peermem",
        "labels": {"example.com/peermem": "true"},
        "taints": [{"key": "example.com/rdma", "value": "yes", "effect": "NoSchedule"}],
        "matchFeatures": match("kernel.loadedmodule", nvidia_peermem="Exists"),
    },
]
GROUP = {
    "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
    "kind": "NodeFeatureGroup",
    "metadata": {"name": "large"},
    "spec": {"featureGroupRules": [{"name": "a", "matchFeatures": RULES[0]["matchFeatures"]}]},
}


@pytest.fixture
def suite(file):
    def write(*tests, rules=RULES):
        file(rule_manifest("site", *rules), "rules/site.yaml")
        file(json.dumps(GROUP), "rules/group.yaml")
        file("enableTaints: true", "tests/config/taints.yaml")
        head = {"rules": ["../rules"], "config": "config/taints.yaml"}
        return file(json.dumps(head | {"tests": tests}), "tests/site.yaml")

    return write


def test_every_shipped_rule_has_tests_that_pass_and_that_would_notice_its_loss(file):
    assert cli_json("test", EXAMPLES / "tests")["failed"] == 0
    for rules in EXAMPLES.glob("*.yaml"):
        tests = (EXAMPLES / "tests" / rules.name).read_text()
        file("enableTaints: true", "config/taints.yaml")
        assert cli_json("test", file(tests.replace(f"[../{rules.name}]", "[]")), status=1)["failed"]


def test_each_kind_of_machine(suite, file):
    file(cli("facts", "--fake=h100", "-o", "yaml").stdout, "tests/h100.facts")
    large = {"labels": {"example.com/size": "large"}, "groups": {"large": True}}
    path = suite(
        {"fake": "h100", "taints": ["example.com/rdma=yes:NoSchedule"], **large},
        {"facts": "h100.facts", "taints": RULES[1]["taints"], **large},
        {"root": str(H200 / "snapshot.tar.gz"), "faults": [], **large},
        {"recording": str(H200 / "q.txt"), **large},
        {"fake": "t4", "absent": ["example.com/size"], "labels": {"gpu-health": "ok"}},
    )
    assert "5 tests: 5 passed, 0 failed." in cli("test", path.parent).stdout


@pytest.mark.parametrize(
    ("test", "difference", "why"),
    [
        pytest.param(
            {"fake": "t4", "labels": {"example.com/size": "large"}},
            ("label", "example.com/size", "large", None),
            "rule site/large does not match: gpu.device",
            id="a-term-fails",
        ),
        pytest.param(
            {"fake": "h100", "labels": {"example.com/size": "huge"}},
            ("label", "example.com/size", "huge", "large"),
            "origin: rule site/large",
            id="another-value",
        ),
        pytest.param(
            {"fake": "h100", "labels": {"example.com/sise": "large"}},
            ("label", "example.com/sise", "large", None),
            "did you mean example.com/size?",
            id="a-misspelt-key",
        ),
        pytest.param(
            {"fake": "h100", "absent": ["example.com/rdma"]},
            ("taint", "example.com/rdma:NoSchedule", None, "yes"),
            "origin: rule site/peermem",
            id="a-key-that-should-be-absent",
        ),
        pytest.param(
            {"fake": "h100", "taints": []},
            ("taint", "example.com/rdma:NoSchedule", None, "yes"),
            "origin: rule site/peermem",
            id="a-taint-too-many",
        ),
        pytest.param(
            {"fake": "cpu", "taints": ["example.com/rdma=yes:NoSchedule"]},
            ("taint", "example.com/rdma:NoSchedule", "yes", None),
            "nvidia_peermem",
            id="a-taint-too-few",
        ),
        pytest.param(
            {"recording": str(H200 / "q.txt"), "absent": ["example.com/peermem"]},
            ("key", "example.com/peermem", None, "unknown"),
            "rule site/peermem is undecided",
            id="a-recording-cannot-show-an-absence",
        ),
        pytest.param(
            {"fake": "h100", "faults": ["xid"]},
            ("fault", "xid", "open", None),
            "finds nothing",
            id="a-fault-that-is-not-there",
        ),
        pytest.param(
            {"fake": "no-driver", "faults": []},
            ("fault", "of any check", "known", "unknown"),
            "is the NVIDIA driver installed?",
            id="no-check-could-run",
        ),
        pytest.param(
            {"fake": "t4", "groups": {"large": True}},
            ("group", "large", "member", "no member"),
            "memory_mib",
            id="a-group",
        ),
    ],
)
def test_a_failure_shows_the_difference_and_its_cause(test, difference, why, suite):
    path = suite(test)
    ((found,),) = (one["differences"] for one in cli_json("test", path, status=1)["tests"])
    assert (found["kind"], found["key"], found["expected"], found["actual"]) == difference
    assert why in cli("test", path, status=1).stdout


def test_a_rule_that_cannot_be_used_fails_a_test_that_it_would_pass(suite):
    misspelt = {**RULES[0], "matchFeatures": match("gpu.devcie", name="Exists")}
    path = suite({"fake": "t4", "absent": ["example.com/size"]}, rules=[misspelt])
    assert "did you mean gpu.device?" in cli("test", path, status=1).stdout


def test_an_expectation_is_tested_by_the_nodes_labels(suite, file):
    file(cli("expect", "--fake=h100", "-l", "pool=a").stdout, "tests/config/pool.yaml")
    in_the_pool = {"config": "config/pool.yaml", "nodeLabels": {"pool": "a"}}
    path = suite(
        {"fake": "h100", "faults": [], **in_the_pool},
        {"fake": "a100", "faults": ["unexpected"], **in_the_pool},
        {"fake": "a100", "faults": [], "config": "config/pool.yaml"},
    )
    assert cli_json("test", path)["passed"] == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no tests"),
        ("tests: [{fake: t4}]", "test 1 asserts nothing"),
        ("tests: [{fake: t4, labels: {}}]", "test 1 asserts nothing"),
        ("tests: [{absent: [a]}]", "needs one machine"),
        ("tests: [{fake: t4, root: /, absent: [a]}]", "needs one machine"),
        ("tests: [{fake: t4, lables: {a: b}}]", "did you mean labels?"),
        ("tests: [{name: mine, fake: t5, absent: [a]}]", "mine: no fake machine"),
        ("tests: [{fake: t4, absent: [a=b]}]", "is not a key"),
        ("tests: [{fake: t4, taints: [a=b]}]", "key=value:NoSchedule"),
        ("tests: [{fake: t4, faults: [xids]}]", "did you mean xid?"),
        ("rules: [gone.yaml]\ntests: [{fake: t4, absent: [a]}]", "cannot read"),
        ("kind: NodeFeatureRule", "is a manifest"),
    ],
)
def test_a_file_that_cannot_be_used(text, words, file):
    assert words in refused("test", file(text))


def test_a_folder_from_which_the_rules_have_gone(file):
    path = file("rules: [rules]\ntests: [{fake: t4, absent: [a]}]")
    (path.parent / "rules").mkdir()
    assert "holds no file" in refused("test", path)


def test_a_key_with_no_prefix_is_found_under_any(suite):
    assert cli_json("test", suite({"fake": "h100", "labels": {"gpu.count": "8"}}))["passed"] == 1
    (result,) = cli_json("test", suite({"fake": "h100", "absent": ["size"]}), status=1)["tests"]
    assert [one["key"] for one in result["differences"]] == ["example.com/size"]


def test_an_absence_that_no_rule_could_end_is_warned_of(suite):
    said = cli("test", suite({"fake": "t4", "absent": ["example.com/sise"]})).stdout
    assert "no rule of these files gives example.com/sise; did you mean" in said


def test_a_rule_that_the_api_server_would_refuse_does_not_pass(file):
    rule = (
        "kind: NodeFeatureRule\nmetadata: {name: r}\nspec: {rules: [{name: r, labels: {a: true}}]}"
    )
    file(rule, "rule.yaml")
    suite = file("{rules: [rule.yaml], tests: [{name: t, fake: t4, labels: {a: 'true'}}]}")
    assert "line 3: the API server takes only text there" in refused("test", suite)
