"""What a template may not do, and mistakes in rules, offline."""

import pytest

from tests.support.common import F, cli_json, match, problems_in, rule_manifest

GPUS = match("gpu.device", name="Exists")


def outcome(file, *rules):
    fine = {"name": "fine", "labelsTemplate": "fine={{ len .gpu.device }}", "matchFeatures": GPUS}
    view = cli_json(
        "labels",
        "--fake=t4",
        "--explain",
        "--rules",
        file(rule_manifest("r", *rules, fine)),
        status=1,
    )
    assert view["labels"][F + "fine"] == "1"
    return view


def test_a_template_that_passes_a_limit_or_reaches_out_fails_alone(file):
    causes = {
        "{{ range until 9000 }}{{ range until 9000 }}{{ end }}{{ end }}": "limit",
        'a={{ repeat 2000000000 "x" | len }}': "MiB of memory",
        "{{ range until 9000 }}aaaaaaaaaaaaaaaaa=b\n{{ end }}": "limit",
        "{{ range until 600 }}k{{ . }}=b\n{{ end }}": "the limit is 500",
        '{{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }}': "limit",
        "a={{ " + "(" * 5000 + "1" + ")" * 5000 + " }}": "nesting limit",
        "a=" + "b" * 70_000: "longer than",
        **{
            f"a={{{{ {call} }}}}": call.split()[0]
            for call in ('env "HOME"', "now", "randAlpha 3", "uuidv4", 'getHostByName "localhost"')
        },
    }
    rules = [
        {"name": str(n), "labelsTemplate": text, "matchFeatures": GPUS}
        for n, text in enumerate(causes)
    ]
    for result, cause in zip(outcome(file, *rules)["rules"], causes.values(), strict=False):
        assert result["verdict"] == "failed"
        assert cause in result["why"]


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ({"matchFeatures": match("pci.devices", vendor=["10de"])}, "did you mean pci.device?"),
        ({"matchFeatures": match("pci.device", vendor=["0x10DE"])}, "four lower-case hex digits"),
        ({"matchFeatures": match("gpu.device", memory=["1"])}, "did you mean memory_mib?"),
        ({"labels": {"a": "two words"}}, "the value 'two words' must be"),
        ({"taints": [{"key": "example.com/a", "effect": "NoSchedule"}]}, "set enableTaints"),
        (
            {
                "matchFeatures": [
                    {
                        "feature": "gpu.driver",
                        "matchExpressions": {"version": {"op": "Gt", "value": ["500"]}},
                    }
                ]
            },
            "add `type: version`",
        ),
    ],
)
def test_a_mistake_that_nfd_passes_in_silence_is_said_with_the_rules_name(rule, warning, file):
    problems = problems_in(outcome(file, {"name": "mine", **rule}))
    assert problems.startswith("rule r/mine: ")
    assert warning in problems
