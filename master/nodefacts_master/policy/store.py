"""The policy in force, from its files and from the objects in the cluster."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from nodefacts_core.config.cluster import Config
from nodefacts_core.config.plugin_setup import PluginSetup
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.kube.objects import PodSpec
from nodefacts_core.kube.scope import Scope, is_agents
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.model import Rule
from nodefacts_master.policy.daemon_sets import DAEMON_SETS, labels_read_by, readers, selection_of
from nodefacts_master.policy.files import PolicyFiles
from nodefacts_master.policy.gpu_config_map import GpuConfigMap
from nodefacts_master.policy.nfd_objects import Object, Objects, RuleObject, parse_rule_object
from nodefacts_master.policy.node_features import NodeFeatures, ThirdParty
from nodefacts_runtime.kube.cluster import NFD_API, ApiError, Cluster, WatchSpec
from nodefacts_runtime.kube.listing import each

_RULES = f"{NFD_API}/nodefeaturerules"


class _DaemonSet(NamedTuple):
    # The labels that it selects on, and how it starts the device plugin, if it does.
    labels: frozenset[str]
    setup: PluginSetup | None
    # What it asks of a Node, if it runs our agents.
    agents: PodSpec | None


class PolicyStore:
    def __init__(
        self,
        files: PolicyFiles,
        namespace: str | None,
        on_policy: Callable[[], None],
        on_node: Callable[[str], None],
        on_protection: Callable[[], None],
    ) -> None:
        self.files = files
        self._namespace = namespace
        self._on_policy, self._on_node = on_policy, on_node
        self.rules = Objects(
            partial(parse_rule_object, "NodeFeatureRule"), lambda *_: self._changed()
        )
        self.groups = Objects(partial(parse_rule_object, "NodeFeatureGroup"), self._group_changed)
        self.node_features = NodeFeatures(namespace or "", self._third_party_changed)
        self._namespaces = Objects(lambda found: found.metadata.labels, self._namespace_changed)
        self._on_protection = on_protection
        self._daemon_sets = Objects(self._read_daemon_set, self._daemon_set_changed)
        # By label, a DaemonSet that selects on it. None while they cannot be followed.
        self._readers: Mapping[str, str] | None = None
        self._daemon_sets_tried = asyncio.Event()
        self.scope = Scope()
        self._by_node: dict[str, dict[tuple[str, str], NodeFeature]] = {}
        self._published: Counter[str] = Counter()
        self._needs_namespaces = asyncio.Event()
        self._policy: Policy | None = None
        self.config = files.config.value
        self._gpu_config_map = None
        if files.gpu_config_map:
            self._gpu_config_map = GpuConfigMap(files.gpu_config_map, self._changed)
        if self.config.node_feature_namespaces:
            self._needs_namespaces.set()

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            read = (rule.reads for group in self.group_objects() for rule in group.rules)
            self._policy = Policy(
                self.config,
                (self._gpu_config_map or self.files.gpu_configs).value,
                self._rules_by_name(),
                frozenset().union(*read),
                self.files.wiring.value,
            )
        return self._policy

    @property
    def errors(self) -> list[str]:
        """Lists the edits that were refused."""
        parts = (self.files.config, self.files.gpu_configs, self.files.wiring, self._gpu_config_map)
        return [part.error for part in parts if part and part.error]

    def _rules_by_name(self) -> dict[str, tuple[Rule, ...]]:
        rules: dict[str, tuple[Rule, ...]] = {}
        # On OpenShift the kind has namespaces, so two objects can have one name.
        for (_, name), found in sorted(self.rules.items.items()):
            rules[name] = (*rules.get(name, ()), *found.rules)
        return rules

    def group_objects(self) -> Collection[RuleObject]:
        return self.groups.items.values()

    def protection(self, config: Config) -> Protection:
        return Protection(config.protected_labels, self._readers)

    async def has_current_rules(self, cluster: Cluster) -> bool:
        """Whether a fresh list agrees with the watch, which can be dead for a while unnoticed."""
        known = {(one.reference["uid"], one.generation) for one in self.rules.items.values()}
        try:
            listed = [one.metadata async for one in each(cluster, _RULES, Object)]
        except ApiError as error:
            return error.status == 404 and not known
        return known == {(meta.uid, meta.generation) for meta in listed}

    def third_parties(self, node: str) -> list[NodeFeature]:
        """They come in NFD's order: our namespace first, then by name and namespace."""
        selector = self.config.node_feature_namespaces
        return sorted(
            (
                found
                for found in self._by_node.get(node, {}).values()
                if not selector
                or selector.matches(self._namespaces.items.get(("", found.namespace), {}))
            ),
            key=lambda found: (found.namespace != self._namespace, found.name, found.namespace),
        )

    def published_features(self) -> set[str]:
        return set(self._published)

    async def wait_until_listed(self) -> None:
        for objects in (self.rules, self.groups, self.node_features):
            await objects.listed.wait()
        await self._daemon_sets_tried.wait()
        if self._gpu_config_map:
            await self._gpu_config_map.tried.wait()
        if self.config.node_feature_namespaces:
            await self._namespaces.listed.wait()

    def tuning(self) -> tuple[int, float]:
        return self.config.page_size, self.config.watch_timeout

    def tasks(self, cluster: Cluster) -> Iterator[Coroutine[Any, Any, None]]:
        scope = f"/namespaces/{self._namespace}" if self._namespace else ""
        for path, sink in (
            ("/nodefeaturerules", self.rules),
            (f"{scope}/nodefeaturegroups", self.groups),
            ("/nodefeatures", self.node_features),
        ):
            yield cluster.follow(WatchSpec(NFD_API + path, sink, self.tuning, optional=True))
        yield self._follow_daemon_sets(cluster)
        yield self._follow_namespaces(cluster)
        yield self.files.config.follow(self._take_config)
        yield self.files.gpu_configs.follow(self._changed)
        yield self.files.wiring.follow(self._changed)
        if self._gpu_config_map:
            yield self._gpu_config_map.follow(cluster, self.tuning)

    async def _follow_daemon_sets(self, cluster: Cluster) -> None:
        """Without the right to, the master goes on, and takes every label for protected."""

        def on_state(error: ApiError | None) -> None:
            if error is None:
                self._count_readers()
            elif error.status == 403:
                self._set_readers(None)
            self._daemon_sets_tried.set()

        async with asyncio.TaskGroup() as tasks:
            spec = WatchSpec(DAEMON_SETS, self._daemon_sets, self.tuning, on_state=on_state)
            tasks.create_task(cluster.follow(spec))
            await self._daemon_sets.listed.wait()
            on_state(None)

    def _read_daemon_set(self, found: Object) -> _DaemonSet | None:
        labels = labels_read_by(found) or frozenset()
        setup = self._gpu_config_map.setup_in(found) if self._gpu_config_map else None
        agents = selection_of(found) if is_agents(found.metadata.labels) else None
        return _DaemonSet(labels, setup, agents) if labels or setup or agents else None

    def _daemon_set_changed(self, *versions: _DaemonSet | None) -> None:
        if any(one and one.agents for one in versions):
            daemon_sets = self._daemon_sets.items.values()
            self.scope = Scope(tuple(one.agents for one in daemon_sets if one.agents))
        if self._readers is not None:
            self._count_readers()
        if self._gpu_config_map and any(one and one.setup for one in versions):
            items = self._daemon_sets.items.items()
            setups = {name: one.setup for (_, name), one in items if one.setup}
            self._gpu_config_map.take_setups(setups)

    def _count_readers(self) -> None:
        items = self._daemon_sets.items.items()
        self._set_readers(readers({key: one.labels for key, one in items}))

    def _set_readers(self, found: Mapping[str, str] | None) -> None:
        before, self._readers = self._readers, found
        if (before is None) != (found is None) or set(before or ()) != set(found or ()):
            self._on_protection()

    async def _follow_namespaces(self, cluster: Cluster) -> None:
        await self._needs_namespaces.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                cluster.follow(WatchSpec("/api/v1/namespaces", self._namespaces, self.tuning))
            )
            await self._namespaces.listed.wait()
            self._take_config()

    def _take_config(self) -> None:
        config = self.files.config.value
        # With no namespace known yet, a new selector would shut out every third party.
        if config.node_feature_namespaces and not self._namespaces.listed.is_set():
            self._needs_namespaces.set()
        elif config is not self.config:
            self.config = config
            self._changed()

    def _changed(self) -> None:
        self._policy = None
        self._on_policy()

    def _group_changed(self, before: RuleObject | None, after: RuleObject | None) -> None:
        identities = {(g.reference["uid"], g.fingerprints) if g else None for g in (before, after)}
        if len(identities) > 1:
            self._changed()

    def _namespace_changed(self, *_: object) -> None:
        for node in self._by_node:
            self._on_node(node)

    def _third_party_changed(self, before: ThirdParty | None, after: ThirdParty | None) -> None:
        known = self.published_features()
        if before:
            self._withdraw(*before)
        if after:
            self._publish(*after)
        if known != self.published_features():
            self._changed()  # Rules that read these features must be looked over again.

    def _publish(self, node: str, found: NodeFeature) -> None:
        self._published += Counter(found.features.keys())
        self._by_node.setdefault(node, {})[found.namespace, found.name] = found
        self._on_node(node)

    def _withdraw(self, node: str, found: NodeFeature) -> None:
        self._published -= Counter(found.features.keys())
        del self._by_node[node][found.namespace, found.name]
        if not self._by_node[node]:
            del self._by_node[node]
        self._on_node(node)
