from nodefacts_core.rules.engine import Backreferences, Engine
from nodefacts_core.rules.parse import parse_rules
from tests.support.common import match
from tests.support.wire import facts_of


def test_a_rule_is_evaluated_once_for_nodes_that_share_what_it_reads():
    bodies = [
        {"name": n, "matchFeatures": match("gpu.device", family=[n])} for n in ("turing", "hopper")
    ]
    rules, engine = parse_rules(bodies, "rules", "r"), Engine(render=None)

    def evaluations(machine, rack):
        before = engine.evaluations
        list(engine.run(rules, facts_of(machine, {"rack": rack}), Backreferences()))
        return engine.evaluations - before

    assert [evaluations("t4", "1"), evaluations("t4", "2"), evaluations("h100", "2")] == [2, 0, 2]
    engine.keep_only(rules[:1])
    assert evaluations("t4", "3") == 1
