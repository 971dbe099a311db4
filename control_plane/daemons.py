"""Every daemon of the agent.

An entry is all that a cluster needs for one: the hosts' specs, their IAM policies, the firewall,
the add-ons' RBAC and the monitor's scrapes and alerts all read `DAEMONS`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from control_plane.api.configs import ACCESS_SECONDS
from control_plane.etcd.spec import client_url
from control_plane.policies import Policies, Statement, allow, tagged
from control_plane.units import LOCAL_API, Daemon, Host, Metrics
from infra.keys import joining
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import READ, Manifest, binding, cluster_role, group, rule
from infra.plan.names import KUBERNETES_TAG, LAUNCH_HOOK, ROLE_TAG
from infra.plan.roles import API, CACHE, CONTROL_PLANE, ETCD, NODE, ROLES, Role
from infra.plan.signals import BACKUP_AGE, GANG_SERIES, Alert
from infra.plan.spec import (
    BOOT_UNIT,
    CHANNEL,
    CONFIG_DIRECTORY,
    ETCD_MOUNT,
    INSTANCE_ID_FILE,
    LOG_SHIPPER,
    REFERENCES_FILE,
    RENEWAL_UNIT,
    Certificate,
    HostSpec,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)
from infra.plan.timers import TIMERS
from infra.protocol import access, repair
from infra.protocol.api_host import PROBE_UNIT
from infra.protocol.capacity_blocks import BLOCK_TAG, FILLED, POOLS_LEASE, WARNING_SECONDS
from infra.protocol.cluster_info import CLUSTER_INFO
from infra.protocol.gangs import COSCHEDULING_API, GANGS_USER, JOBS_USER, NATIVE_API
from infra.protocol.logs import AUDIT, JOURNALS
from infra.protocol.node import (
    HEALTH_UNIT,
    MEMBERS_UNIT,
    REGISTRATION_UNIT,
    RELAY_UNIT,
    kubeconfig_file,
)
from infra.protocol.queues import BOARD, KUEUE_GROUP, KUEUE_LEASE, QUEUES_LEASE
from infra.protocol.shortages import AUTOSCALER_LEASE, SHORTAGES
from infra.release.support import minor_of

_API_SERVER = "kube-apiserver"
_INSTANCE = "{{ $labels.instance }}"


def _own(api_group: str, resource: str, name: str) -> Iterator[Manifest]:
    """RBAC cannot narrow a `create` to one name."""
    yield rule(api_group, [resource], ["create"])
    yield rule(api_group, [resource], ["get", "patch"]) | {"resourceNames": [name]}


def _follows(*config_maps: str) -> Manifest:
    return rule("", ["configmaps"], ["list", "watch"]) | {"resourceNames": list(config_maps)}


def _watches(resource: str) -> Manifest:
    """It is named as for kubectl: `endpointslices.discovery.k8s.io`."""
    plural, _, api_group = resource.partition(".")
    return rule(api_group, [plural], ["list", "watch"])


def _on_groups(policies: Policies, action: str) -> Statement:
    """Of the cluster's pools."""
    own = tagged(policies.names.tags_of(NODE.name))
    return allow(action, [policies.arn("autoscaling", "autoScalingGroup:*")], StringEquals=own)


def _reboot_nodes(policies: Policies) -> Statement:
    own = tagged(policies.names.tags_of(NODE.name))
    return allow("ec2:RebootInstances", [policies.arn("ec2", "instance/*")], StringEquals=own)


def _behind_the_nlb(name: str) -> Certificate:
    return Certificate(authority=KUBERNETES_CA, common_name=name, server=True, behind_balancer=True)


class Probe(Daemon):
    name = PROBE_UNIT
    description = "The API server's readiness, for the NLB"
    module = "agent.api.probe"
    roles = (API,)
    # The answer has no body, so `up` is the server's readiness as the NLB sees it.
    metrics = Metrics(
        job="api-ready",
        port=ports.API_PROBE,
        series=(),
        path="/readyz",
        often=True,
        has_own_alert=True,
    )

    def flags(self, host: Host) -> dict[str, str]:
        # A server can do without the events etcd. Counting it would take every server out at once.
        excluded = "exclude=etcd-override-0&exclude=etcd-override-readiness-0"
        return {
            "url": f"{LOCAL_API}/readyz?{excluded}",
            "trust": trust_file("kubernetes"),
            "timeout": str(TIMERS[self.plan.timers].probe_timeout),
        }


class Issuer(Daemon):
    """It also deletes the Nodes of instances that are gone, and lifts cordons that have lapsed."""

    name = "kubespoke-issuer"
    description = "Kubernetes certificates for AWS identities"
    module = "agent.api.issuer"
    roles = (API,)
    tls_port = ports.ISSUER
    user = "system:kubespoke-issuer"

    _HOSTS = f"{CONFIG_DIRECTORY}/hosts.json"

    def flags(self, host: Host) -> dict[str, str]:
        plan = self.plan
        return {
            "cluster": cluster_id(host.account, plan.region, plan.fleet, plan.name),
            "secret-prefix": plan.names.secret_prefix,
            "access-interval": str(ACCESS_SECONDS),
            "webhook-address": "127.0.0.1",
            "webhook-port": str(ports.ACCESS_WEBHOOK),
            # Rates are for 10 s on one host. Five hosts then stay under STS's 600 calls a second.
            "rate": "1000",
            "rate-per-key": "60",
            # A launch's whole burst may wait for STS: to refuse a node costs a handshake too.
            "concurrency": "1000",
            "hosts": self._HOSTS,
            "instance-id-file": INSTANCE_ID_FILE,
            "sweep-interval": str(2 * TIMERS[plan.timers].heal_interval),
        }

    def files(self, host: Host) -> dict[str, str]:
        """It names no pool, so that adding one rolls no API host."""
        names = self.plan.names
        hosts = {
            "account": host.account,
            "bucket": names.bucket(host.account),
            "roles": {names.role(name): name for name, role in ROLES.items() if role.joins},
            "tags": names.own_tags,
            "role_tag": ROLE_TAG,
            "kubernetes_tag": KUBERNETES_TAG,
            "kubernetes": self.plan.kubernetes,
        }
        return {self._HOSTS: json.dumps(hosts, indent=2) + "\n"}

    def certificates(self, host: Host) -> dict[str, Certificate]:
        return {self.name: _behind_the_nlb(self.name), **super().certificates(host)}

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        yield allow("s3:GetObject", [f"{policies.bucket}/{access.KEY}"])
        yield policies.in_region("ec2:DescribeInstances")

    def rules(self) -> Iterator[Manifest]:
        yield rule("", ["nodes"], ["list", "patch", "delete"])


class Healer(Daemon):
    name = "kubespoke-healer"
    description = "Admits this host to its Auto Scaling group, and has broken API hosts replaced"
    module = "agent.api.healer"
    roles = (API,)
    # Units stop in reverse order, so it never takes its own host's reboot for a fault.
    after = (_API_SERVER,)
    as_root = True  # to read in the journal why the server does not start

    def unit(self, host: Host) -> Unit:
        return replace(super().unit(host), address_flags=["address"])

    def flags(self, host: Host) -> dict[str, str]:
        plan, timers = self.plan, TIMERS[self.plan.timers]
        return {
            "region": plan.region,
            "group": plan.names.group(API.name),
            "hook": LAUNCH_HOOK,
            "target-group": plan.names.target_group(API.name),
            "etcd": ",".join(map(client_url, plan.etcd.members)),
            "probe-port": str(ports.API_PROBE),
            "issuer-port": str(ports.ISSUER),
            "timeout": str(timers.probe_timeout),
            "interval": str(timers.heal_interval),
            "threshold": str(timers.heal_threshold),
        }

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        own = [policies.group(API.name)]
        yield allow("autoscaling:CompleteLifecycleAction", own)
        yield allow("autoscaling:RecordLifecycleActionHeartbeat", own)
        yield allow("autoscaling:SetInstanceHealth", own)
        yield policies.in_region("autoscaling:DescribeAutoScalingGroups")
        yield policies.in_region("elasticloadbalancing:DescribeTargetHealth")
        # A host that cannot start says why, for `kubespoke status`.
        yield allow("s3:PutObject", [f"{policies.bucket}/launches/*"])


class Watchers(Daemon):
    name = "kubespoke-watchers"
    description = "Tells the monitor who watches Endpoints"
    module = "agent.api.watchers"
    roles = (API,)
    metrics = Metrics(
        job="api-watchers", port=ports.AGENT_METRICS, series=["kubespoke_endpoints_watches"]
    )

    def flags(self, host: Host) -> dict[str, str]:
        return {"log": host.spec.units[_API_SERVER].flags["audit-log-path"]}

    def alerts(self) -> Iterator[Alert]:
        monitor = self.plan.monitor
        yield Alert(
            "EndpointsWatched",
            "info",
            f"sum by (user) (kubespoke_endpoints_watches) > {monitor.thresholds.endpoints_watches}",
            monitor.windows.sustained,
            "{{ $labels.user }} has {{ $value }} watches on Endpoints, "
            "and should use EndpointSlices",
        )


class Jobs(Daemon):
    name = "kubespoke-jobs"
    description = "Starts, restarts and ends training jobs"
    module = "agent.api.jobs"
    roles = (API,)
    after = (_API_SERVER,)
    user = JOBS_USER

    @property
    def runs(self) -> bool:
        return self.plan.gang_scheduling

    def flags(self, host: Host) -> dict[str, str]:
        return {"node-wait": str(TIMERS[self.plan.timers].repair_timeout)}

    def rules(self) -> Iterator[Manifest]:
        if self.runs:
            yield rule("apps", ["statefulsets"], ["list", "watch", "patch"])
            yield rule("", ["pods"], [*READ, "patch", "delete"])
            yield rule("", ["pods/log"], ["get"])
            yield rule("", ["nodes"], ["list", "watch"])
            yield rule("", ["secrets"], ["create"])
            yield rule("", ["configmaps"], ["create", "get", "patch"])
            yield _follows(CLUSTER_INFO)
            yield rule("", ["resourcequotas"], ["list", "watch"])
            for api in (COSCHEDULING_API, NATIVE_API):
                yield rule(api.partition("/")[0], ["podgroups"], ["list", "patch"])
        if self.runs and self.plan.has_queues:
            yield rule(KUEUE_GROUP, ["workloads"], [*READ, "create", "delete"])
            yield rule(KUEUE_GROUP, ["workloads/status"], ["patch"])
            yield rule("scheduling.k8s.io", ["priorityclasses"], ["get"])


class Gangs(Daemon):
    name = "kubespoke-gangs"
    description = "Gives each gang Kubernetes' own PodGroup"
    module = "agent.api.gangs"
    roles = (API,)
    after = (_API_SERVER,)
    user = GANGS_USER
    metrics = Metrics(job="gangs", port=ports.GANG_METRICS, series=GANG_SERIES)

    @property
    def runs(self) -> bool:
        return self.plan.native_gangs

    def rules(self) -> Iterator[Manifest]:
        # Also before it runs, so that gangs need not wait for the add-ons after an upgrade.
        if self.plan.gang_scheduling:
            theirs, native = (api.partition("/")[0] for api in (COSCHEDULING_API, NATIVE_API))
            yield rule("", ["pods"], ["list", "watch"])
            yield rule(theirs, ["podgroups"], ["list", "watch"])
            yield rule(native, ["podgroups"], ["list", "watch", "create", "patch", "delete"])


class Pools(Daemon):
    """It names no pool, so that adding one, or moving to the next Block, rolls no API host."""

    name = POOLS_LEASE
    description = "Follows Capacity Blocks, labels nodes, and sees to what would wait for ever"
    module = "agent.api.pools"
    roles = (API,)
    after = (_API_SERVER,)
    user = "system:kubespoke-pools"

    _RECLAIM = "kubespoke_capacity_block_reclaim_timestamp_seconds"
    _FAILING = "kubespoke_pools_failing"
    metrics = Metrics(job="pools", port=ports.POOL_METRICS, series=[_RECLAIM, _FAILING])

    def flags(self, host: Host) -> dict[str, str]:
        names, timers = self.plan.names, TIMERS[self.plan.timers]
        return {
            "region": names.region,
            "bucket": names.bucket(host.account),
            "tags": json.dumps(names.own_tags),
            "interval": str(timers.heal_interval),
            "notice": str(timers.block_notice),
            "boot-timeout": "600",  # with fast timers too: a boot is no faster for them
            "channel-port": str(ports.AGENT),
        }

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        yield policies.in_region("autoscaling:DescribeAutoScalingGroups")
        yield _reboot_nodes(policies)
        for listing in (
            "AvailabilityZones",
            "CapacityReservations",
            "Instances",
            "InstanceTopology",
        ):
            yield policies.in_region(f"ec2:Describe{listing}")
        own = tagged(policies.names.own_tags)
        yield allow(
            "autoscaling:SetDesiredCapacity",
            [policies.arn("autoscaling", "autoScalingGroup:*")],
            StringEquals=own,
            Null=tagged({BLOCK_TAG: "false"}),
        )
        markers = [f"{policies.bucket}/{FILLED}/*"]
        yield allow("s3:GetObject", markers)
        yield allow("s3:PutObject", markers)

    def rules(self) -> Iterator[Manifest]:
        yield rule("", ["nodes"], ["list", "patch"])
        yield rule("", ["pods"], ["list", "delete"])
        yield rule("", ["persistentvolumeclaims", "services"], ["list"])
        yield rule("", ["events"], ["create"])
        yield from _own("coordination.k8s.io", "leases", POOLS_LEASE)

    def alerts(self) -> Iterator[Alert]:
        yield Alert(
            "CapacityBlockEnding",
            "warning",
            f"max by (block) ({self._RECLAIM}) - time() < {WARNING_SECONDS}",
            0,
            "AWS takes the nodes of {{ $labels.block }} in {{ $value | humanizeDuration }}",
        )
        yield Alert(
            "PoolControllerFailing",
            "warning",
            f"{self._FAILING} > 0",
            self.plan.monitor.windows.sustained,
            f"{_INSTANCE} cannot follow Capacity Blocks or label nodes",
        )


class Repair(Daemon):
    """It reads the pools' settings from the add-ons, so that an edit of them rolls no API host."""

    name = repair.REPAIR_LEASE
    description = "Takes faulty nodes out of service, repairs them, and keeps spares"
    module = "agent.api.repair"
    roles = (API,)
    after = (_API_SERVER,)
    user = "system:kubespoke-repair"
    metrics = Metrics(
        job="repair",
        port=ports.REPAIR_METRICS,
        series=[
            f"kubespoke_{each}"
            for each in (
                "nodes",
                "node_faults",
                "repair_halted",
                "repair_failing",
                "spares_missing",
                "job_nodes_missing",
                "gpus",
                "gpus_used",
            )
        ],
    )

    def flags(self, host: Host) -> dict[str, str]:
        timers = TIMERS[self.plan.timers]
        return {
            "region": self.plan.region,
            "interval": str(timers.heal_interval),
            "threshold": str(timers.repair_threshold),
            "timeout": str(timers.repair_timeout),
            "notice": str(timers.block_notice),
        }

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        yield policies.in_region("ec2:DescribeInstanceStatus")
        yield _reboot_nodes(policies)
        yield _on_groups(policies, "autoscaling:TerminateInstanceInAutoScalingGroup")

    def rules(self) -> Iterator[Manifest]:
        yield rule("", ["nodes"], ["list", "watch", "patch"])
        yield rule("", ["pods"], ["list", "watch", "delete"])
        yield rule("apps", ["statefulsets"], ["list", "watch"])
        yield _follows(repair.POLICIES, CLUSTER_INFO)
        yield from _own("", "configmaps", repair.HISTORY.name)
        yield from _own("coordination.k8s.io", "leases", repair.REPAIR_LEASE)

    def alerts(self) -> Iterator[Alert]:
        windows, timeout = self.plan.monitor.windows, TIMERS[self.plan.timers].repair_timeout
        pool = "{{ $labels.pool }}"
        yield Alert(
            "RepairHalted",
            "critical",
            "max by (pool, reason) (kubespoke_repair_halted) > 0",
            windows.brief,
            f"Many nodes of {pool} share the fault {{{{ $labels.reason }}}}, so none is repaired",
        )
        yield Alert(
            "RepairFailing",
            "warning",
            "kubespoke_repair_failing > 0",
            windows.sustained,
            f"{_INSTANCE} cannot repair nodes",
        )
        yield Alert(
            "NodesAwaitRepair",
            "warning",
            'max by (pool) (kubespoke_nodes{state="faulty"}) > 0',
            timeout,
            f"{{{{ $value }}}} faulty nodes of {pool} are not being repaired",
        )
        yield Alert(
            "SparesMissing",
            "warning",
            "max by (pool) (kubespoke_spares_missing) > 0",
            2 * timeout,
            f"{pool} lacks {{{{ $value }}}} of its spares",
        )
        yield Alert(
            "JobLacksNodes",
            "warning",
            "max by (namespace, name) (kubespoke_job_nodes_missing) > 0",
            windows.sustained,
            "{{ $labels.namespace }}/{{ $labels.name }} stands still for {{ $value }} nodes",
        )


class Queues(Daemon):
    name = QUEUES_LEASE
    description = "Gives Kueue the teams' quotas, and publishes their queues"
    module = "agent.api.queues"
    roles = (API,)
    after = (_API_SERVER,)
    user = "system:kubespoke-queues"
    metrics = Metrics(
        job="queues",
        port=ports.QUEUE_METRICS,
        series=[
            f"kubespoke_{each}"
            for each in ("kueue_up", "team_nodes", "team_waiting", "queues_failing")
        ],
    )

    @property
    def runs(self) -> bool:
        return self.plan.has_queues

    def flags(self, host: Host) -> dict[str, str]:
        return {"loan-timeout": str(TIMERS[self.plan.timers].loan_timeout)}

    def rules(self) -> Iterator[Manifest]:
        if self.runs:
            yield rule("", ["nodes"], ["list", "watch"])
            yield rule(KUEUE_GROUP, ["localqueues", "workloads"], ["list", "watch"])
            yield rule(KUEUE_GROUP, ["clusterqueues", "cohorts"], ["list", "watch", "patch"])
            leases = rule("coordination.k8s.io", ["leases"], ["list", "watch"])
            yield leases | {"resourceNames": [KUEUE_LEASE]}
            yield _follows(CLUSTER_INFO)
            yield from _own("", "configmaps", BOARD.name)
            yield from _own("coordination.k8s.io", "leases", QUEUES_LEASE)

    def alerts(self) -> Iterator[Alert]:
        windows = self.plan.monitor.windows
        yield Alert(
            "KueueDown",
            "critical",
            "max(kubespoke_kueue_up) == 0",
            windows.brief,
            "Kueue is down, so no team's work is admitted",
        )
        yield Alert(
            "QueuesFailing",
            "warning",
            "max(kubespoke_queues_failing) > 0 or absent(kubespoke_kueue_up)",
            windows.sustained,
            "The teams' quotas are not being kept up",
        )


class Autoscaler(Daemon):
    name = AUTOSCALER_LEASE
    description = "Makes pools follow their work"
    module = "agent.api.autoscaler"
    roles = (API,)
    after = (_API_SERVER,)
    user = "system:kubespoke-autoscaler"
    metrics = Metrics(
        job="autoscaler",
        port=ports.AUTOSCALER_METRICS,
        series=[
            f"kubespoke_autoscaler_{each}"
            for each in ("target_nodes", "halted", "short", "failing")
        ],
    )

    @property
    def runs(self) -> bool:
        return any(pool.autoscale for pool in self.plan.pools)

    def flags(self, host: Host) -> dict[str, str]:
        return {
            "region": self.plan.region,
            "tags": json.dumps(self.plan.names.own_tags),
            "interval": str(TIMERS[self.plan.timers].heal_interval),
            "audit-log": host.spec.units[_API_SERVER].flags["audit-log-path"],
        }

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        yield policies.in_region("autoscaling:DescribeAutoScalingGroups")
        yield policies.in_region("autoscaling:DescribeScalingActivities")
        yield _on_groups(policies, "autoscaling:SetDesiredCapacity")
        yield _on_groups(policies, "autoscaling:TerminateInstanceInAutoScalingGroup")

    def rules(self) -> Iterator[Manifest]:
        if self.runs:
            yield rule("", ["nodes"], ["list", "watch", "patch"])
            yield rule("", ["pods"], ["list", "watch"])
            yield rule("", ["pods/eviction"], ["create"])
            yield rule(COSCHEDULING_API.partition("/")[0], ["podgroups"], ["list", "watch"])
            yield _follows(CLUSTER_INFO)
            yield from _own("", "configmaps", SHORTAGES.name)
            yield from _own("coordination.k8s.io", "leases", AUTOSCALER_LEASE)

    def alerts(self) -> Iterator[Alert]:
        windows, pool = self.plan.monitor.windows, "{{ $labels.pool }}"
        yield Alert(
            "PoolCannotGrow",
            "warning",
            "max by (pool) (kubespoke_autoscaler_short) > 0",
            0,
            f"{pool} did not get the nodes that its work needs, and gives back those that it did",
        )
        yield Alert(
            "AutoscalerHalted",
            "warning",
            "max by (pool) (kubespoke_autoscaler_halted) > 0",
            windows.sustained,
            f"Many instances of {pool} have no ready Node, so it is not resized",
        )
        yield Alert(
            "AutoscalerFailing",
            "warning",
            "kubespoke_autoscaler_failing > 0",
            windows.sustained,
            f"{_INSTANCE} cannot resize pools",
        )


class PolicyCache(Daemon):
    name = "kubespoke-policy-cache"
    description = "Serves nodes what they need to enforce NetworkPolicies"
    module = "agent.api.policy_cache"
    roles = (API,)
    after = (_API_SERVER,)
    tls_port = ports.POLICY_CACHE
    user = "system:kubespoke-policy-cache"
    metrics = Metrics(
        job="policy-cache", port=ports.POLICY_CACHE_METRICS, series=["kubespoke_policy_cache_stale"]
    )

    @property
    def runs(self) -> bool:
        return self.plan.addons.enforces_network_policy

    def flags(self, host: Host) -> dict[str, str]:
        reader = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{joining.POLICY_ACCOUNT}"
        return {"audience": joining.CACHE_AUDIENCE, "reader": reader}

    def certificates(self, host: Host) -> dict[str, Certificate]:
        return {self.name: _behind_the_nlb(self.name), **super().certificates(host)}

    def rules(self) -> Iterator[Manifest]:
        if self.runs:
            yield rule("", ["namespaces", "pods"], ["list", "watch"])
            yield rule("networking.k8s.io", ["networkpolicies"], ["list", "watch"])
            yield {"nonResourceURLs": ["/openid/v1/jwks"], "verbs": ["get"]}

    def alerts(self) -> Iterator[Alert]:
        yield Alert(
            "NetworkPoliciesStale",
            "warning",
            "kubespoke_policy_cache_stale > 0",
            self.plan.monitor.windows.sustained,
            f"Nodes that read from {_INSTANCE} hear of no new pod or NetworkPolicy",
        )


class Backups(Daemon):
    """Members keep its unit on their volumes, so its module and flags are stored data."""

    name = "kubespoke-backups"
    description = "Backs etcd up, and serves the age of the newest backup"
    module = "agent.etcd.backups"
    roles = (ETCD,)
    after = ("etcd",)
    metrics = Metrics(
        job="etcd-backup",
        port=ports.AGENT_METRICS,
        series=[f"kubespoke_etcd_backup_{each}_seconds" for each in ("timestamp", "interval")],
        has_own_alert=True,
    )

    def unit(self, host: Host) -> Unit:
        return replace(super().unit(host), mount=ETCD_MOUNT)

    def flags(self, host: Host) -> dict[str, str]:
        return {
            "region": self.plan.region,
            "bucket": self.plan.names.backup_bucket(host.account),
            "minutes": str(self.plan.backup_minutes),
            "days": str(self.plan.backup_days),
            "root": "/",
        }

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        """A member can delete no version, so what it overwrites or deletes can be brought back."""
        bucket = policies.s3(policies.names.backup_bucket(policies.account))
        backups = [f"{bucket}/snapshots/*", f"{bucket}/manifests/*"]
        yield allow("s3:ListBucket", [bucket])
        yield allow("s3:GetObject", [*backups, f"{bucket}/uploads/*"])
        yield allow("s3:PutObject", backups)
        yield allow("s3:AbortMultipartUpload", backups)
        yield allow("s3:DeleteObject", backups)

    def alerts(self) -> Iterator[Alert]:
        intervals = self.plan.monitor.thresholds.backup_intervals
        allowed = f"{intervals} * max(kubespoke_etcd_backup_interval_seconds)"
        # The wait also gives a new cluster time for its first backup.
        yield Alert(
            "EtcdBackupOld",
            "warning",
            f"{BACKUP_AGE} > {allowed} or absent({BACKUP_AGE})",
            2 * self.plan.monitor.windows.sustained,
            "etcd has no recent backup",
        )


class Cache(Daemon):
    name = "kubespoke-cache"
    description = "The watch cache"
    module = "agent.cache.daemon"
    roles = (CACHE,)
    tls_port = ports.CACHE
    metrics = Metrics(
        job="cache",
        port=ports.AGENT_METRICS,
        series=[
            f"kubespoke_cache_{each}"
            for each in (
                "ready",
                "stale_seconds",
                "readers",
                "dropped_readers_total",
                "requests_total",
            )
        ],
        often=True,
        has_own_alert=True,
    )

    _RESOURCES = f"{CONFIG_DIRECTORY}/resources.json"

    @property
    def runs(self) -> bool:
        return self.plan.cache is not None

    @property
    def _resources(self) -> dict[str, tuple[str, ...] | None]:
        return dict(self.plan.cache.resources) if self.plan.cache else {}

    @property
    def _for_nodes(self) -> list[str]:
        """What kube-proxy and the health daemon follow, and jobs' signals."""
        followed = ["endpointslices.discovery.k8s.io", "nodes", "services"]
        if minor_of(self.plan.kubernetes) >= 33:
            followed.append("servicecidrs.networking.k8s.io")
        return followed + (["configmaps"] if self.plan.gang_scheduling else [])

    def flags(self, host: Host) -> dict[str, str]:
        return {
            "references": REFERENCES_FILE,
            "trust": trust_file("kubernetes"),
            "client-certificate": certificate_file(joining.CACHE),
            "client-key": key_file(joining.CACHE),
            "resources": self._RESOURCES,
            "for-nodes": ",".join(self._for_nodes),
            "audience": joining.CACHE_AUDIENCE,
            "readers": "40000",
            "readers-per-caller": "32",
            "stall-seconds": "30",
        }

    def files(self, host: Host) -> dict[str, str]:
        return {self._RESOURCES: json.dumps(self._resources, indent=2) + "\n"}

    def certificates(self, host: Host) -> dict[str, Certificate]:
        issued = Certificate(authority=KUBERNETES_CA, common_name=self.name)
        return {
            joining.CACHE: replace(issued, client=True, profile=joining.CACHE),
            self.name: replace(issued, server=True, profile=joining.CACHE_SERVING),
        }

    def rbac(self) -> list[Manifest]:
        if not self.runs:
            return []
        prefix, replicas = joining.CACHE_GROUP, [group(joining.CACHE_GROUP)]
        discovery = "system:service-account-issuer-discovery"
        objects = [binding(f"{prefix}:token-keys", discovery, replicas)]
        name = f"{prefix}:for-nodes"
        objects += [
            cluster_role(name, *map(_watches, self._for_nodes)),
            binding(name, name, replicas),
        ]
        for resource, namespaces in self._resources.items():
            name = f"{prefix}:{resource}"
            # Its one watch covers one namespace, or all.
            only = namespaces[0] if namespaces and len(namespaces) == 1 else None
            objects.append(cluster_role(name, _watches(resource)))
            objects.append(binding(name, name, replicas, only))
        return objects

    def alerts(self) -> Iterator[Alert]:
        assert self.plan.cache
        windows, replicas = self.plan.monitor.windows, self.plan.cache.replicas
        yield Alert(
            "CacheReplicasTooFew",
            "warning",
            f"(sum(kubespoke_cache_ready) or vector(0)) < {replicas}",
            windows.sustained,
            f"{{{{ $value }}}} of {replicas} cache replicas are ready",
        )
        yield Alert(
            "CacheStale",
            "warning",
            f"kubespoke_cache_stale_seconds > {windows.brief}",
            0,
            f"{_INSTANCE} has not heard of {{{{ $labels.resource }}}} for {{{{ $value }}}} s",
        )
        refused, dropped = (
            f"sum by (instance) (rate(kubespoke_cache_{counter}[{windows.rate}s]))"
            for counter in ('requests_total{code="429"}', "dropped_readers_total")
        )
        yield Alert(
            "CacheTurnsReadersAway",
            "warning",
            f"{refused} + {dropped} > 0",
            windows.sustained,
            f"{_INSTANCE} refuses readers at its limits, or drops some that have stalled",
        )


class Registration(Daemon):
    name = REGISTRATION_UNIT
    description = "Registers this node again if its Node is gone"
    module = "agent.node.registration"
    roles = (NODE,)
    after = ("kubelet",)  # and so it stops first, when the host shuts down
    as_root = True


class _AsKubelet(Daemon):
    """With the kubelet's certificate, it can change only its own Node and that node's pods."""

    roles = (NODE,)
    after = ("kubelet",)  # and so it never takes a shutdown for a fault

    def unit(self, host: Host) -> Unit:
        return replace(super().unit(host), privileged=True)

    def flags(self, host: Host) -> dict[str, str]:
        return {"kubeconfig": kubeconfig_file("kubelet"), "root": "/"}


class Health(_AsKubelet):
    name = HEALTH_UNIT
    description = "Watches this node's health, and tests it"
    module = "agent.node.health"

    def flags(self, host: Host) -> dict[str, str]:
        assert host.pool
        pool, timers = host.pool, TIMERS[self.plan.timers]
        return super().flags(host) | {
            # Of a type that is newer than the table, all that is known is that it has some.
            "gpus": str(pool.facts.gpus if pool.facts else int(pool.gpu)),
            "efa": str(len(pool.efa_cards)),
            "kubelet-port": str(pool.kubelet.get("healthzPort", ports.KUBELET_HEALTH)),
            "interval": str(timers.health_interval),
            "threshold": str(timers.health_threshold),
        }


class Members(_AsKubelet):
    name = MEMBERS_UNIT
    description = "Starts and stops a job's processes in its pod"
    module = "agent.node.members"


class Relay(Daemon):
    name = RELAY_UNIT
    description = "Gives kube-proxy the watch cache, and the API server when that is down"
    module = "agent.node.relay"
    roles = (NODE,)

    @property
    def runs(self) -> bool:
        return self.plan.cache is not None

    def flags(self, host: Host) -> dict[str, str]:
        return {
            "address": "127.0.0.1",
            "port": str(ports.RELAY),
            "certificate": certificate_file("kubelet-serving"),
            "key": key_file("kubelet-serving"),
            "trust": trust_file("kubernetes"),
            "kubeconfig": kubeconfig_file(self.name),
        }


class LogShipper(Daemon):
    name = LOG_SHIPPER
    description = "Ships this host's logs"
    module = "agent.logs"
    roles = CONTROL_PLANE
    as_root = True  # to read the journal
    metrics = Metrics(
        job="logs",
        port=ports.LOG_METRICS,
        series=["kubespoke_logs_shipped_timestamp_seconds"],
        has_own_alert=True,
    )

    def unit(self, host: Host) -> Unit:
        unit = super().unit(host)
        return replace(unit, log_directory=self.name, stop_seconds=60, reads_all=host.role is API)

    def flags(self, host: Host) -> dict[str, str]:
        flags = {
            "region": self.plan.region,
            "bucket": self.plan.names.logs_bucket(host.account),
            "role": host.role.name,
            "name": self.plan.names.tags(host.name)["Name"],
            "units": ",".join([BOOT_UNIT, RENEWAL_UNIT, *host.units]),
            "interval": str(TIMERS[self.plan.timers].ship_interval),
            "state": f"/var/log/{self.name}",
            "instance-id-file": INSTANCE_ID_FILE,
        }
        if host.role is API:
            flags["audit-log"] = host.spec.units[_API_SERVER].flags["audit-log-path"]
        return flags

    def statements(self, policies: Policies, role: Role) -> Iterator[Statement]:
        """A host adds to the logs bucket. It can read, overwrite and delete nothing there."""
        bucket = policies.s3(policies.names.logs_bucket(policies.account))
        folders = [f"{JOURNALS}/{role.name}", *([AUDIT] if role is API else [])]
        objects = (f"{bucket}/{folder}/*" for folder in folders)
        yield allow("s3:PutObject", objects, Null={"s3:if-none-match": "false"})

    def alerts(self) -> Iterator[Alert]:
        sustained = self.plan.monitor.windows.sustained
        shipped = f"time() - kubespoke_logs_shipped_timestamp_seconds < {sustained}"
        # A host that is down has an alert of its own. That of etcd goes by the member's name.
        down = (
            'on (instance) up{job=~"api-ready|cache"} == 0',
            'on (member) label_replace(up{job="etcd"} == 0, "member", "$1", "instance", "(.+)")',
        )
        yield Alert(
            "LogsStalled",
            "warning",
            " unless ".join(('up{job="logs"}', f"on (instance) {shipped}", *down)),
            sustained,
            f"The logs of {_INSTANCE} are not reaching the bucket",
        )


class Channel(Daemon):
    name = CHANNEL
    description = "The operator channel"
    module = "agent.channel"
    roles = tuple(ROLES.values())
    as_root = True  # only root can ask systemd without D-Bus, which an unhealthy host may have lost
    tls_port = ports.AGENT

    def unit(self, host: Host) -> Unit:
        # On an API host it reads the audit log, to tell who gets 429s.
        return replace(super().unit(host), reads_all=host.role is API)

    def flags(self, host: Host) -> dict[str, str]:
        return {
            "trust": trust_file(self.name),
            "units": ",".join(dict.fromkeys([BOOT_UNIT, self.name, *host.units])),
            "role": host.spec.role,
            "root": "/",
        }

    def certificates(self, host: Host) -> dict[str, Certificate]:
        serving = Certificate(authority=host.role.ca, common_name=self.name, server=True)
        return {self.name: replace(serving, profile=joining.SERVING if host.role.joins else None)}


DAEMONS: Sequence[type[Daemon]] = [
    Probe,
    Issuer,
    Healer,
    Watchers,
    Jobs,
    Gangs,
    Pools,
    Repair,
    Queues,
    Autoscaler,
    PolicyCache,
    Backups,
    Cache,
    Registration,
    Health,
    Members,
    Relay,
    LogShipper,
    Channel,
]


def daemons(plan: ClusterPlan, role: Role | None = None) -> list[Daemon]:
    """Those that a cluster runs, or one of its roles."""
    return [each for kind in DAEMONS if (each := kind(plan)).runs and role in (None, *each.roles)]


def daemon_rbac(plan: ClusterPlan) -> Iterable[Manifest]:
    return (each for kind in DAEMONS for each in kind(plan).rbac())


def host_statements(
    plan: ClusterPlan, policies: Policies, role: Role, spec: HostSpec
) -> list[Statement]:
    """What a host needs in AWS to boot, and for its daemons."""
    own = (each for daemon in daemons(plan, role) for each in daemon.statements(policies, role))
    statements = [*policies.boot(spec, role), *own]
    return [each for at, each in enumerate(statements) if each not in statements[:at]]
