"""The policy that a question proposes, and a node's inputs under it."""

from dataclasses import replace

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.config.cluster import parse_config
from nodefacts_core.config.plugin_setup import PluginSetup
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.sharing import Planned, SharedPlans
from nodefacts_core.rules.manifests import RuleFiles, parse_rule_files
from nodefacts_core.rules.model import Rule
from nodefacts_core.topology.locate import Located
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.policy.files import parse_gpu_configs
from nodefacts_proto.v1 import query_pb2 as pb


class WhatIf:
    """The cluster as it would be under some policy."""

    def __init__(self, master: Master, policy: Policy, located: Located | None) -> None:
        self._planner, self._policy, self._located = master.planner, policy, located
        self._protection = master.policy_store.protection(policy.config)
        self._shared = SharedPlans()

    async def plan(self, inputs: Inputs) -> Planned:
        """Like nodes share the result, so it may not say why a rule did not match."""
        return await self._planner.plan_with(self._shared.planned, inputs)

    def inputs(self, name: str) -> Inputs | None:
        """Returns None if the node has not reported."""
        if (present := self._planner.inputs(name)) is None:
            return None
        position = self._located.positions.get(name, NOWHERE) if self._located else present.position
        return present._replace(policy=self._policy, protection=self._protection, position=position)


async def what_if(master: Master, *policies: Policy) -> list[WhatIf]:
    """The positions in the network are worked out anew only if some policy could change them."""
    if all(policy.config is master.policy_store.config for policy in policies):
        return [WhatIf(master, policy, None) for policy in policies]
    return [WhatIf(master, one, await master.positions.apart(one)) for one in policies]


def proposed_rules(request: pb.DiffRequest) -> RuleFiles:
    return parse_rule_files((file.name, file.content) for file in request.rules)


def given_rules(files: RuleFiles, proposed: Policy, request: pb.DiffRequest) -> list[Rule]:
    """Lists the rules of the request's files. A fault in the cluster's own is not theirs."""
    return [*files.all_rules, *(proposed.config.custom_rules if request.config else ())]


def proposed_policy(policy: Policy, request: pb.DiffRequest) -> tuple[Policy, list[str]]:
    config = [(file.name, file.content) for file in request.config]
    gpu_config = [(file.name, file.content) for file in request.gpu_config]
    warnings: list[str] = []
    if config:
        parsed, warnings = parse_config(config)
        policy = replace(policy, config=parsed)
    if gpu_config or request.gpu_config_is_folder:
        gpu_configs, more = parse_gpu_configs(gpu_config, request.gpu_config_is_folder)
        # Files alone do not say how the plugin is started, so that stays as it is.
        if gpu_configs.setup == PluginSetup():
            gpu_configs = replace(gpu_configs, setup=policy.gpu_configs.setup)
        policy, warnings = replace(policy, gpu_configs=gpu_configs), warnings + more
    objects = dict(policy.rule_objects)
    for name in set(request.deleted_rules):
        if objects.pop(name, None) is None:
            hint = did_you_mean(name, objects) or "; see `kubectl get nodefeaturerules`"
            raise BadInput(f"the cluster has no NodeFeatureRule {quoted(name)}{hint}")
    return replace(policy, rule_objects=objects | proposed_rules(request).objects), warnings
