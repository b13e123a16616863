"""`topology` on a file, and the parsers behind it."""

import gzip
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config
from nodefacts_core.reports.fabric import fabric_view
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_core.topology.sources.slurm import parse_topology_conf
from nodefacts_fakes.hardware.fabric import fat_tree
from tests.support.common import CASES, SHARED, cli, cli_json, needs_shared, refused
from tests.support.fabrics import ibnetdiscover
from tests.support.saving import SAVED_AS

DUMP = ibnetdiscover({"leaf1": ["a mlx5_0", "b mlx5_0"], "leaf2": ["c mlx5_0"]})
SLURM = b"""\
# Two racks
SwitchName=leaf1 Nodes=a,b
switchname=leaf2 Nodes=c LinkSpeed=100
SwitchName=spine \\
  Switches=leaf[1-2]
"""
LOPSIDED = b"SwitchName=leaf3 Nodes=d\nSwitchName=top Switches=spine,leaf3\n"
FILES = pytest.mark.parametrize(
    ("flag", "text"), [("--ibnetdiscover", DUMP), ("--slurm-topology", SLURM)], ids=["ib", "slurm"]
)


@needs_shared
@pytest.mark.parametrize("name", ["no-switch.out", "two-racks.out"])
def test_the_recorded_dumps(name):
    folder = SHARED / "topology/ibnetdiscover"
    expected = yaml.safe_load((folder / "expected.yaml").read_text())[name]
    view = cli_json("topology", "--ibnetdiscover", folder / name)
    assert {key: view[key] for key in expected} == expected


@FILES
def test_a_file_gives_its_tree_however_it_was_saved(flag, text, file):
    groups = [{"leaves": ["leaf1"], "hosts": ["a", "b"]}, {"leaves": ["leaf2"], "hosts": ["c"]}]
    for data in (gzip.compress(text), *(save(text.decode()) for save in SAVED_AS.values())):
        view = cli_json("topology", flag, file(data))
        assert (view["leafGroups"], view["tiers"]) == (groups, 2)
    assert re.search(r"`- spine +3 .*\n +\|- leaf1 +2 ", cli("topology", flag, file(text)).stdout)
    assert 'label="leaf2\\n1 node"' in cli("topology", flag, file(text), "-o", "dot").stdout


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--ibnetdiscover", DUMP + b"[3] cut sh", "line 10: '[3] cut sh' is not a line"),
        ("--ibnetdiscover", b"", "lists no switch"),
        ("--ibnetdiscover", gzip.compress(DUMP)[:-20], "damaged gzip"),
        (
            "--slurm-topology",
            b"\nSwitchName=s Node=a",
            "line 2: 'Node=a' is not expected here; did you mean Nodes?",
        ),
        ("--slurm-topology", b"SwitchName=s Nodes=a[3-1]", "line 1: '[3-1]' is not a range"),
        ("--slurm-topology", b"SwitchName=s Nodes=a[1-999999999]", "line 1: the file names more"),
        ("--slurm-topology", b"SwitchName=s Switches=s", "line 1: 's' is below itself"),
        ("--slurm-topology", b"SwitchName=s Switches=t", "line 1: the switch 't' is not defined"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_line(flag, text, message, file):
    line = refused("topology", flag, file(text, "fabric"))
    assert "fabric" in line
    assert message in line


def damaged(text):
    pieces = st.binary(max_size=4) | st.sampled_from([*re.findall(rb"\w+|\W", text), b"9" * 30])
    edit = st.tuples(st.integers(0, len(text)), st.integers(0, 20), pieces)

    def apply(edits):
        data = text
        for start, length, piece in edits:
            data = data[:start] + piece + data[start + length :]
        return data

    return st.lists(edit, max_size=5).map(apply) | st.binary()


@pytest.mark.parametrize(
    ("field", "parse", "text"),
    [("infiniband", parse_ibnetdiscover, DUMP), ("slurm", parse_topology_conf, SLURM)],
    ids=["ib", "slurm"],
)
@settings(max_examples=400)
@given(data=st.data())
def test_a_damaged_file_gives_a_tree_or_a_message(field, parse, text, data):
    text = data.draw(damaged(text))
    try:
        view, message = fabric_view(Wiring(**{field: parse(text, "f")}), Config()), ""
    except BadInput as error:
        view, message = None, str(error)
    if view:
        assert sum(len(group["hosts"]) for group in view["leafGroups"]) == view["hosts"]
    elif re.search(rb"^\s*[-\[%]", text, re.MULTILINE):
        # That is topology.yaml, whose faults are named by their key.
        assert re.match("f[:,] ", message)
    else:
        assert re.match(r"f(, line \d+:| lists no| defines no)", message)


def test_an_include_is_followed_or_named(file):
    main = file("SwitchName=top Switches=leaf1\nInclude racks.conf\n", "topology.conf")
    assert "racks.conf" in refused("topology", "--slurm-topology", main)
    file("SwitchName=leaf1 Nodes=a,b\n", "racks.conf")
    view = cli_json("topology", "--slurm-topology", main)
    assert view["leafGroups"] == [{"leaves": ["leaf1"], "hosts": ["a", "b"]}]


def shape(tree):
    return tree["name"], tree["nodes"], sorted(map(shape, tree["children"]))


@pytest.mark.parametrize(
    ("flag", "text", "form"),
    [
        ("--ibnetdiscover", "".join(fat_tree(2, 2, 3, 4, 2, 2).records()), "slurm-tree"),
        ("--slurm-topology", SLURM, "slurm-tree"),
        ("--slurm-topology", SLURM + LOPSIDED, "slurm-tree"),
        ("--slurm-topology", (CASES / "fabrics/block.conf").read_text(), "slurm-block"),
    ],
    ids=["three-tiers", "tree", "lopsided", "blocks"],
)
def test_an_emitted_slurm_file_reads_back_to_the_same_tree(flag, text, form, file):
    source = file(text, "source")
    emitted = file(cli("topology", flag, source, "--emit", form).stdout, "emitted")
    again = cli_json("topology", "--slurm-topology", emitted)["tree"]
    assert shape(again) == shape(cli_json("topology", flag, source)["tree"])
    assert again["children"]


def test_a_miscabled_port_is_marked_in_the_tree_and_the_graph(file):
    fabric = fat_tree(pods=1, units=2, hosts=4, rails=4, spines=1)
    fabric.hosts["gpu-p0-u0-1"][2] = "p0-u1-leaf2"
    flags = ("topology", "--ibnetdiscover", file("".join(fabric.records())))
    for output in ("table", "dot"):
        assert re.search(
            "gpu-p0-u0-1.*miscabled.*p0-u1-leaf2.*mlx5_2",
            cli(*flags, "-o", output, status=1).stdout,
        )
    said = cli(*flags, status=1).stdout
    assert "! gpu-p0-u0-1: see the problems below" in said
    assert said.count("miscabled") == 1
    assert {problem["subject"] for problem in cli_json(*flags, status=1)["problems"]} == {
        "gpu-p0-u0-1"
    }
    emitted = cli(*flags, "--emit=slurm-tree", status=1)
    assert "SwitchName=" in emitted.stdout
    assert re.search("gpu-p0-u0-1.*miscabled", emitted.stderr)


def test_a_slurm_file_with_a_problem_gives_its_tree_and_exits_1(file):
    text = "SwitchName=l1 Nodes=a,b,c\nSwitchName=l2 Nodes=a,b\nSwitchName=s Switches=l[1-2]\n"
    view = cli_json("topology", "--slurm-topology", file(text), status=1)
    assert ([problem["subject"] for problem in view["problems"]], view["hosts"]) == (["c"], 3)


def test_numbered_names_are_drawn_in_the_order_of_their_numbers(file):
    leaves = "SwitchName=s10 Nodes=m1\nSwitchName=s2 Nodes=n[1-2],n10\n"
    path = file(f"{leaves}SwitchName=top Switches=s2,s10\n")

    tree = cli("topology", "--slurm-topology", path).stdout
    graph = cli("topology", "--slurm-topology", path, "-o", "dot").stdout

    assert "n1, n2, n10" in tree
    assert tree.index("s2") < tree.index("s10")
    assert r"n1\nn2\nn10" in graph
