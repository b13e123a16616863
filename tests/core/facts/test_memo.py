"""Results that nodes share: none goes to a node that differs in a section that was read."""

import pytest

from nodefacts_core.facts.memo import Memo
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok, unknown
from nodefacts_core.facts.personal import impersonal
from tests.support.wire import instances


def attributes(**pairs):
    return ok(Feature(attributes=pairs))


def facts(**sections):
    return Facts({name: attributes(value=value) for name, value in sections.items()})


def test_only_the_sections_that_are_read_tell_nodes_apart():
    memo, runs = Memo(10), []

    def chosen(read):
        runs.append(1)
        return read.attributes(read.attributes("choice")["value"])["value"]

    nodes = [
        facts(choice="a", a="1", serial="x"),
        facts(choice="a", a="1", serial="y"),
        facts(choice="b", a="1", b="2"),
        facts(choice="b", a="1", b="3"),
        facts(choice="b", a="1", b="2", serial="z"),
    ]
    assert [memo.result(one, chosen) for one in nodes] == ["1", "1", "2", "3", "2"]
    assert len(runs) == 3


def test_a_section_that_is_missing_absent_or_unknown_is_three_things():
    memo = Memo(10)
    nodes = [Facts(), Facts(a=ABSENT), Facts(a=unknown("why"))]
    found = [memo.result(one, lambda read: [read.get("a")]) for one in nodes]
    assert found == [[None], [ABSENT], [unknown("why")]]


def test_what_an_inner_memo_reads_counts_for_the_outer_one():
    inner, outer = Memo(10), Memo(10)

    def through_inner(read):
        return inner.result(read, lambda seen: seen.attributes("a")["value"])

    through_inner(facts(a="1"))
    assert [outer.result(facts(a=value), through_inner) for value in "12"] == ["1", "2"]


@pytest.mark.parametrize("look", [list, Facts, lambda read: read | {}, lambda read: "a" in read])
def test_a_read_that_cannot_be_noted_is_refused(look):
    with pytest.raises(TypeError, match="must read each section"):
        Memo(10).result(facts(a="1"), look)


def test_labelers_are_not_handed_what_only_rules_may_read():
    own = {
        "system.dmiid": attributes(product_name="DGX", product_serial="123"),
        "system.name": attributes(nodename="n1"),
        "network.infiniband": instances({"name": "mlx5_0", "node_guid": "ab"}),
        "network.virtual": instances({"name": "veth1"}, {"name": "veth2"}),
    }
    assert impersonal(Facts(own)) == {
        "system.dmiid": attributes(product_name="DGX"),
        "system.name": attributes(),
        "network.infiniband": instances({"name": "mlx5_0"}),
        "network.virtual": instances({}),
    }
