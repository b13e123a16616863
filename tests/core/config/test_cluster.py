"""The cluster's configuration, from text to values."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import parse_config

CLASSES = "sources: {pci: {deviceClassWhitelist: %s}}"

# With `gpu`, the sources that NFD lacks.
ADDED = ("accelerator", "amd", "gaudi", "health")


def read(*texts):
    return parse_config([("f", text.encode()) for text in texts])


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        pytest.param(CLASSES % "[0300, 0x0B40]", "pci_classes", ("0300", "0b40"), id="not-octal"),
        pytest.param("core: {sleepInterval: 10ms}", "interval", 1, id="at-least-a-second"),
        pytest.param("core: {sleepInterval: 0}", "interval", 0, id="no-polling"),
        pytest.param("core: {sleepInterval: }", "interval", 60, id="no-value-is-the-default"),
        pytest.param("Core: {nopublish: true}", "dry_run", True, id="keys-in-any-case"),
        pytest.param(
            "core: {labelSources: [pci]}", "labelled", {"pci", "gpu", *ADDED}, id="an-nfd-list"
        ),
        pytest.param(
            "core: {labelSources: [pci, -gpu]}", "labelled", {"pci", *ADDED}, id="gpu-taken-away"
        ),
        pytest.param("core: {sources: []}", "labelled", set(), id="an-empty-list-by-its-old-name"),
        pytest.param("brake: {share: 25%}", "brake_share", 0.25, id="a-percentage"),
        pytest.param("brake: {share: 0.25}", "brake_share", 0.25, id="a-fraction"),
        pytest.param("brake: {settle: 0s}", "brake_settle", 0, id="no-wait"),
        pytest.param("topology: {keys: none}", "topology_keys", (), id="no-topology"),
        pytest.param("topology: {keys: [a.io/b]}", "topology_keys", ("a.io/b",), id="own-keys"),
    ],
)
def test_values(text, field, expected):
    config, warnings = read(text)
    assert (getattr(config, field), warnings) == (expected, [])


def test_later_files_win_key_by_key():
    config, _ = read("brake: {minimum: 5, window: 1m}", "brake: {window: 1h}")
    assert (config.brake_minimum, config.brake_window) == (5, 3600)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        pytest.param("enableTaint: true", "nearest known key is enableTaints", id="misspelt"),
        pytest.param("sleepInterval: 5s", "key is core.sleepInterval", id="at-the-wrong-depth"),
        pytest.param("core: {labelSources: [kernal]}", "did you mean kernel?", id="unknown-source"),
        pytest.param("autoDefaultNs: false", "is not supported", id="a-key-of-nfd-without-effect"),
    ],
)
def test_warnings(text, hint):
    _, (warning,) = read(text)
    assert hint in warning


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        pytest.param(CLASSES % "[gpu]", "not a device class", id="a-class-by-name"),
        pytest.param("brake: {share: 10}", "such as 10%", id="a-share-without-its-sign"),
        pytest.param("brake: {settle: -1s}", "negative", id="a-negative-wait"),
        pytest.param("labelWhiteList: (?=a)", "labelWhiteList", id="not-re2"),
        pytest.param("startupTaint: a.io/b:NoSchedule", "only the key", id="a-whole-taint"),
        pytest.param("topology: {keys: [rack]}", "example.com/rack", id="a-key-without-namespace"),
        pytest.param("topology: {keys: [a.io/b, a.io/b]}", "given once", id="a-key-twice"),
        pytest.param("topology: {switchPattern: (?P<row>.)}", "groups named", id="unknown-layer"),
        pytest.param("leaderElection: {renewDeadline: 15s}", "< leaseDuration", id="renews-late"),
        pytest.param("kind: ConfigMap", "under its `data`", id="a-manifest"),
    ],
)
def test_refusals(text, hint):
    with pytest.raises(BadInput, match=hint):
        read(text)
