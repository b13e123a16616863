"""The recordings of nfd-worker on host trees."""

import json
import tarfile

import pytest

from tests.support.common import CASES, SHARED, F, cli, cli_json, labels_of, needs_shared, under

OWN = sorted((CASES / "hosts").iterdir())
CAPTURES = [
    path.parent
    for path in sorted(SHARED.glob("hosts/*/expect.json"))
    if "composed" not in str(path)
]
each_host = pytest.mark.parametrize("case", [*OWN, *CAPTURES], ids=lambda path: path.name)

NFD_DEFAULT = 'sources: {pci: {deviceClassWhitelist: ["03", "0b40", "12"]}}'
OPERATOR = (
    'sources: {pci: {deviceClassWhitelist: ["02", "0200", "0207", "0300", "0302"], '
    "deviceLabelFields: [vendor]}}"
)


def expectation(case):
    return json.loads((case / "expect.json").read_text())


def compared(case, *flags):
    prefixes = tuple(expectation(case)["compare_label_prefixes"])
    return under(prefixes, labels_of(f"--root={case}/root.tar.gz", *flags))


@each_host
@pytest.mark.parametrize(
    ("key", "config"),
    [("labels_default", NFD_DEFAULT), ("labels_gpu_operator", OPERATOR)],
    ids=["nfd", "operator"],
)
def test_labels_equal_nfds(case, key, config, file):
    assert compared(case, f"--config={file(config)}") == expectation(case)[key]


@each_host
def test_without_pci_settings_both_spellings_are_written(case):
    expected = expectation(case)
    assert compared(case) == expected["labels_default"] | expected["labels_gpu_operator"]


@each_host
def test_features_equal_nfds(case):
    ours = cli_json("facts", f"--root={case}/root.tar.gz")
    for kind, features in expectation(case)["features"].items():
        for name, feature in features.items():
            found = ours[kind].get(name, {}).get("elements") or {}
            wanted = feature["elements"] or {}
            if kind == "instances":
                found, wanted = (
                    sorted(sorted(one["attributes"].items()) for one in side)
                    for side in (found, wanted)
                )
            assert found == wanted, name


@each_host
def test_a_folder_and_a_snapshot_give_what_the_archive_gives(case, tmp_path):
    with tarfile.open(case / "root.tar.gz") as archive:
        archive.extractall(tmp_path / "root", filter="tar")
    cli("snapshot", tmp_path / "copy.tgz", f"--root={tmp_path / 'root'}")
    expected = labels_of(f"--root={case}/root.tar.gz")
    assert labels_of(f"--root={tmp_path / 'root'}") == expected
    assert labels_of(f"--root={tmp_path / 'copy.tgz'}") == expected


@needs_shared
def test_an_offline_cpu_does_not_cost_the_topology():
    root = f"--root={SHARED}/hosts/xeon-offline-cpus/root.tar.gz"
    assert cli_json("facts", root)["attributes"]["cpu.topology"]["elements"]["socket_count"] == "2"
    assert labels_of(root)[F + "cpu-hardware_multithreading"] == "false"
