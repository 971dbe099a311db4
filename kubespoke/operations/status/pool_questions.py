"""The pools' instances against the API's Nodes. Only a few of those that differ are asked why."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from infra.aws.account import LiveAccount
from infra.plan.cluster import ClusterPlan
from infra.protocol.pools import Node, PoolGroup
from kubespoke.operations.clients.agent import latest_joins
from kubespoke.operations.clients.hosts import FleetHost, hosts_by_id
from kubespoke.operations.pools.groups import Groups
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.host_questions import HostQuestions
from kubespoke.operations.status.snapshot import Pools, UnjoinedInstance

LOOKED_UP = 200
"""As many ids as one of EC2's filters takes."""
ASKED = 10


class PoolQuestions:
    def __init__(self, account: LiveAccount, plan: ClusterPlan, hosts: HostQuestions) -> None:
        self._account, self._names, self._hosts = account, plan.names, hosts
        self._ask = hosts.inquiry.ask
        self._groups = {pool.name: self._ask(self._group, pool.name) for pool in plan.pools}
        self._nodes = self._ask(self._list_nodes)

    def finish(self, servers: Sequence[FleetHost]) -> Pools:
        groups = {name: answer.get() for name, answer in self._groups.items()}
        live = [group for group in groups.values() if isinstance(group, PoolGroup)]
        short = (group for group in live if len(group.instances) < group.desired)
        failures = {group.pool: self._ask(self._launch_failure, group) for group in short}
        nodes = self._nodes.get()
        members = {each.id: group.pool for group in live for each in group.instances}
        missing, unready = {}, []
        if not isinstance(nodes, Unknown):
            missing = {name: pool for name, pool in members.items() if name not in nodes}
            unready = [name for name in members if name in nodes and not nodes[name].ready]
        why_unready = self._ask(self._why_unready, unready[:ASKED])
        return Pools(
            groups=groups,
            nodes=nodes,
            unjoined=self._unjoined(missing, servers) if missing else (),
            launch_failures={k: why for k, v in failures.items() if (why := v.otherwise(None))},
            why_unready=why_unready.otherwise({}),
        )

    def _unjoined(
        self, missing: Mapping[str, str], servers: Sequence[FleetHost]
    ) -> tuple[UnjoinedInstance, ...]:
        channels, seconds = self._hosts.channels, self._hosts.inquiry.left / 2
        issued = self._ask(
            lambda: latest_joins(self._account, servers, channels=channels, seconds=seconds)
        )
        sample = list(missing)[:LOOKED_UP]
        hosts = self._ask(hosts_by_id, self._account, self._names.fleet, sample).otherwise([])
        oldest = sorted(hosts, key=lambda host: str(host.launched))[:ASKED]
        failures = {host.id: self._ask(self._hosts.failures, host) for host in oldest}
        launched, joins = {host.id: host.launched for host in hosts}, issued.otherwise({})

        def unjoined(name: str) -> UnjoinedInstance:
            seen = UnjoinedInstance(
                id=name,
                pool=missing[name],
                launched=launched.get(name),
                failures=failures[name].get() if name in failures else None,
            )
            if (join := joins.get(name)) is None or join.granted:
                return replace(seen, granted=join is not None)
            return replace(seen, refusal=(join.reason, join.message))

        return tuple(map(unjoined, missing))

    def _group(self, pool: str) -> PoolGroup | None:
        return Groups(self._account, self._names).describe(pool)

    def _launch_failure(self, group: PoolGroup) -> str | None:
        return Groups(self._account, self._names).launch_failure(group.name)

    # The Kubernetes client is slow to import. Meanwhile the other questions are under way.
    def _list_nodes(self) -> Mapping[str, Node]:
        from kubespoke.operations.pools.nodes import cluster_nodes

        with cluster_nodes(self._account, self._names) as objects:
            return objects.nodes()

    def _why_unready(self, nodes: Sequence[str]) -> Mapping[str, str]:
        if not nodes:
            return {}
        from kubespoke.operations.pools.nodes import cluster_nodes

        with cluster_nodes(self._account, self._names) as objects:
            return {node: objects.why_unready(node) for node in nodes}
