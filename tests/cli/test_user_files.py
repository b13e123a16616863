"""Files that people write: the clean file's result, or a message that names the cause."""

import pytest

from tests.support.common import F, N, cli, cli_json, labels_of, problems_in, refused, under
from tests.support.machines import NFD_FOLDER, pci_device, write
from tests.support.saving import SAVED_AS

CONFIG = """\
sources:
  pci:
    deviceClassWhitelist: [02, 0300, 0302]
    deviceLabelFields: [vendor]
  custom:
    - name: nvidia
      labels: {custom: 1.10}
      matchFeatures:
        - feature: pci.device
          matchExpressions: {vendor: {op: In, value: [10de]}, class: {op: In, value: [0302]}}
"""
GPU_CONFIG = """\
version: v1
sharing:
  timeSlicing:
    resources:
      - name: nvidia.com/gpu
        replicas: 4
"""
RULES = """\
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: r}
spec:
  rules:
    - name: r
      labelsTemplate: |
        {{ range .pci.device }}card-{{ .device }}=yes
        {{ end }}
      matchFeatures:
        - feature: pci.device
          matchExpressions: {vendor: {op: In, value: [10de]}}
"""


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_every_kind_of_file_however_it_was_saved(save, box, file):
    machine = box("t4")
    machine.write("etc/os-release", save("ID='ubuntu'\nVERSION_ID=\"22.10\"\n"))
    machine.feature_file(save('# a comment\nrack = "r7"\nready\n# +no-label\nhidden=1\n'))
    flags = {"--config": CONFIG, "--gpu-config": GPU_CONFIG, "--rules": RULES}
    files = [f"{flag}={file(save(text), flag[2:])}" for flag, text in flags.items()]
    view = cli_json("labels", *machine.flags, *files)
    wanted = {
        F + "system-os_release.ID": "ubuntu",
        F + "system-os_release.VERSION_ID": "22.10",
        F + "rack": "r7",
        F + "ready": "true",
        F + "hidden": None,
        F + "pci-10de.present": "true",
        F + "pci-0302_10de.present": None,
        F + "custom": "1.10",
        F + "card-1eb8": "yes",
        N + "gpu.product": "Tesla-T4-SHARED",
    }
    assert {key: view["labels"].get(key) for key in wanted} == wanted
    assert view["problems"] == []


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--config", "core:\n\tsleepInterval: 5s", "line 2: not valid YAML"),
        ("--config", "core: {sleepInterval: 60}", "use a duration with a unit"),
        ("--config", "enableTaints: true\nenableTaints: false", "is given twice"),
        ("--config", "sources: {pci: {deviceClassWhitelist: 02, 03}}", "must be a list"),
        ("--config", "sources: {pci: {deviceClassWhitelist: [gpu]}}", "not a device class"),
        ("--config", "labelWhiteList: '(?=a)'", "not a valid RE2"),
        ("--config", "kind: ConfigMap\ndata: {}", "is a ConfigMap manifest"),
        ("--config", "a: &a [*a]", "refers to itself"),
        ("--config", "just words", "must hold `key: value` lines"),
        ("--gpu-config", "flags: {migStrategy: singel}", "use one of none, single, mixed"),
        ("--gpu-config", GPU_CONFIG.replace("4", "four"), "use a whole number"),
        ("--config", "core:\xa0\n  sleepInterval: 5s", "has a no-break space"),
        ("--rules", f"{RULES}---\nkind: NodeFeatureRules", "write NodeFeatureRule"),
        ("--rules", CONFIG, "go under sources.custom"),
        ("--rules", RULES.replace("  rules:", "  rule:"), "did you mean rules?"),
        ("--rules", RULES.replace("kind: NodeFeatureRule\n", ""), "has no `kind`"),
        ("--rules", f"{RULES}---\nspec: {{rules: []}}", "has no `kind`"),
        ("--rules", RULES.partition("spec:\n")[2], "put it under `spec`"),
        ("--rules", "# nothing", "is empty"),
        ("--rules", "kind: ConfigMap", "it has only 'ConfigMap'"),
        ("--rules", f"```yaml\n{RULES}```\n", "is a Markdown code fence"),
        ("--config", f"```\n{CONFIG}```\n", "is a Markdown code fence"),
        ("--gpu-config", f"~~~yaml\n{GPU_CONFIG}~~~\n", "is a Markdown code fence"),
    ],
    ids=range(23),
)
def test_a_bad_file_is_refused_in_one_line(flag, text, message, file):
    line = refused("labels", "--fake=cpu", flag, file(text, "mine.yaml"))
    assert "mine.yaml" in line
    assert message in line


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--config", "core: {sleepIntervall: 5s}", "nearest known key is core.sleepInterval"),
        ("--config", "pci: {deviceLabelFields: [vendor]}", "is sources.pci.deviceLabelFields"),
        ("--config", "core: {labelSources: [all, -cpus]}", "did you mean cpu?"),
        ("--config", "core: {klog: {v: 2}}", "--log-level"),
        ("--gpu-config", "flags: {migStratgy: single}", "nearest known key is flags.migStrategy"),
    ],
    ids=range(5),
)
def test_an_unknown_key_gets_a_warning_with_the_nearest_one(flag, text, message, file):
    result = cli("labels", "--fake=cpu", flag, file(text))
    assert message in result.stderr
    assert result.stdout == cli("labels", "--fake=cpu").stdout


def test_a_bad_line_costs_one_label(box):
    machine = box("cpu")
    old = "# +expiry-time=2001-01-01T00:00:00Z\nexpired=1\n"
    machine.feature_file(f"good=1\nbad=two words\n# +nolabel\n{old}")
    view = cli_json("labels", *machine.flags)
    assert {F + "good", F + "bad", F + "expired"} & view["labels"].keys() == {F + "good"}
    assert "features.d/site:2: label" in problems_in(view)
    assert "line 3: '# +nolabel' is ignored" in problems_in(view)


def test_custom_d_rules_run_and_a_bad_file_costs_only_itself(box):
    machine = box("t4")
    rule = "- name: r\n  labels: {mine: 'yes'}\n  matchFeatures:\n  - feature: pci.device\n"
    files = {"a/good": f"{rule}    matchExpressions: [vendor=10de]", "bad": "- name: [\n"}
    write(machine.root / NFD_FOLDER / "custom.d", files)
    view = cli_json("labels", *machine.flags)
    assert view["labels"][F + "mine"] == "yes"
    assert "custom.d/bad, line 2: not valid YAML" in problems_in(view)


def test_the_settings_that_consumers_read(tmp_path, file):
    root = write(tmp_path / "root", pci_device("0000:01:00.0", "0x030200"))
    for text, key in (
        ("{deviceLabelFields: [vendor]}", "pci-10de.present"),
        ("{deviceLabelFields: [class, vendor]}", "pci-0302_10de.present"),
    ):
        labels = labels_of("--root", root, "--config", file(f"sources: {{pci: {text}}}"))
        assert under(F + "pci-", labels) == {F + key: "true"}


@pytest.mark.parametrize(
    "text",
    ["labelWhiteList: none", "core: {featureSources: [], labelSources: []}", "denyLabelNs: ['*']"],
)
def test_no_filter_takes_the_label_that_chooses_the_gpu_agent(text, file):
    assert labels_of("--fake=no-driver", "--config", file(text)) == {F + "gpu-pci": "true"}


def test_a_rule_that_the_api_server_would_refuse_for_its_quotes_gets_a_warning(file):
    assert cli("labels", "--fake=cpu", "--rules", file(RULES)).stderr == ""
    result = cli("labels", "--fake=cpu", "--rules", file(RULES.replace("10de", "8086")))
    assert "line 12: the API server takes only text there; put 8086 in quotes" in result.stderr
