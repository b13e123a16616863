"""The records on a Node: ownership, producers and protection."""

import pytest

from nodefacts_core.node.outputs import Kind, Origin, OutputKey, read_producer, with_prefix
from nodefacts_core.node.ownership import read_lists, read_lost, write_lists, write_lost
from nodefacts_core.node.protection import Protection
from tests.support.common import NFD, OURS, F, N

COUNT, RACK = N + "gpu.count", "a.io/rack"
LISTED, SELECTED = OURS + "protected", OURS + "selected"


@pytest.mark.parametrize(
    ("kind", "keys", "name", "text"),
    [
        pytest.param(Kind.LABEL, {F + "b": "", F + "Z": ""}, "feature-labels", "Z,b", id="sorted"),
        pytest.param(Kind.LABEL, {f"x.{F}c": ""}, "feature-labels", f"x.{F}c", id="a-subdomain"),
        pytest.param(Kind.RESOURCE, {"a.io/b": ""}, "extended-resources", "a.io/b", id="resource"),
        pytest.param(Kind.TAINT, {"a/b:NoExecute": "v"}, "taints", "a/b=v:NoExecute", id="taint"),
        pytest.param(Kind.TAINT, {F + "b:NoExecute": ""}, "taints", F + "b:NoExecute", id="bare"),
    ],
)
def test_the_lists_have_nfds_format(kind, keys, name, text):
    owned = {OutputKey(kind, key): value for key, value in keys.items()}
    assert write_lists(owned, NFD) == {NFD + name: text}
    assert read_lists({NFD + name: text}, NFD) == owned


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "a.io/t:NoExecute=7", {OutputKey(Kind.TAINT, "a.io/t:NoExecute"): 7}, id="a-taint"
        ),
        pytest.param(
            "a=soon,b=-1,c,a.io/d=5", {OutputKey(Kind.LABEL, "a.io/d"): 5}, id="damaged-entries"
        ),
        pytest.param("", {}, id="empty"),
    ],
)
def test_reading_past_losses(text, expected):
    assert read_lost({OURS + "lost": text}) == expected


def test_the_last_hundred_losses_are_recorded():
    text = write_lost({OutputKey(Kind.LABEL, f"a.io/k{at}"): at for at in range(150)})
    assert sorted(read_lost({OURS + "lost": text}).values()) == list(range(50, 150))


@pytest.mark.parametrize(
    ("protection", "label", "records", "expected"),
    [
        pytest.param(Protection(), F + "pci-10de.present", {}, True, id="by-default"),
        pytest.param(Protection(), N + "gpu.family", {}, False, id="an-ordinary-label"),
        pytest.param(Protection(("a.io/*",)), RACK, {}, True, id="by-a-glob"),
        pytest.param(Protection((), {RACK: "ns/ds"}), RACK, {}, True, id="by-a-daemon-set"),
        pytest.param(Protection((), None), RACK, {}, True, id="daemon-sets-cannot-be-listed"),
        pytest.param(Protection(()), COUNT, {}, True, id="by-the-list-before-the-edit"),
        pytest.param(Protection(()), COUNT, {LISTED: ""}, False, id="the-edit-is-recorded"),
    ],
)
def test_what_is_protected(protection, label, records, expected):
    assert bool(protection.reason(label, records)) is expected


@pytest.mark.parametrize(
    ("protection", "undecided", "listed", "selected"),
    [
        pytest.param(Protection(), [], None, None, id="the-default-needs-no-record"),
        pytest.param(Protection(("a.io/*",)), [], RACK, None, id="a-list-replaces-the-default"),
        pytest.param(Protection(()), [], "", None, id="an-empty-list-is-recorded"),
        pytest.param(Protection(()), [COUNT], None, None, id="a-waiting-label-stays-protected"),
        pytest.param(Protection(daemon_sets={RACK: "a", COUNT: "a"}), [], None, RACK, id="read"),
    ],
)
def test_the_record_of_protection(protection, undecided, listed, selected):
    assert protection.records([COUNT, RACK], undecided, {}, ()) == {
        LISTED: listed,
        SELECTED: selected,
    }


@pytest.mark.parametrize(
    ("recorded", "origin"),
    [
        pytest.param("", Origin.BUILT_IN, id="built-in"),
        pytest.param("features.d", Origin.FEATURES_D, id="a-file"),
        pytest.param("custom.d/a.yaml/r", Origin.CUSTOM_D, id="a-rule-on-the-node"),
        pytest.param("topology:lldp", Origin.TOPOLOGY, id="topology"),
        pytest.param("NodeFeature ns/a", Origin.THIRD_PARTY, id="a-third-party"),
        pytest.param("features.d/r", Origin.RULE, id="a-rule-object-named-like-the-folder"),
    ],
)
def test_the_origin_of_a_producer(recorded, origin):
    assert read_producer(recorded).origin is origin
    assert str(read_producer(recorded)) == recorded


def test_of_two_spellings_the_one_with_the_namespace_wins():
    assert with_prefix({F + "a": "long", "a": "short", "b": "1"}) == {F + "a": "long", F + "b": "1"}
