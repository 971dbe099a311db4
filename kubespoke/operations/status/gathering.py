"""Asks AWS, the hosts, the API and the monitor, all at once. None of them is needed for another.

Questions run in threads. Only `gather`'s own thread waits for them, so what has come by the
deadline is kept.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from infra.aws.account import PATIENT, LiveAccount
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan, EtcdPlan
from infra.plan.roles import API, ROLES, Role, control_plane, host_groups
from infra.plan.spec import HostSpec
from infra.protocol.channel import HOST
from infra.protocol.maintenance import read_marker
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.host_groups import host_group
from kubespoke.operations.clients.hosts import FleetHost, cluster_hosts
from kubespoke.operations.clients.prometheus import metrics_of
from kubespoke.operations.etcd.drift import spec_is_current
from kubespoke.operations.status.asking import Answer, Inquiry, Unknown
from kubespoke.operations.status.host_questions import HostQuestions, merged
from kubespoke.operations.status.pool_questions import PoolQuestions
from kubespoke.operations.status.refreshes import latest_refresh
from kubespoke.operations.status.snapshot import GroupHost, HostGroup, Signals, Snapshot

if TYPE_CHECKING:
    from kubespoke.operations.etcd.state import EtcdCluster


def gather(account: LiveAccount, plan: ClusterPlan, inquiry: Inquiry) -> Snapshot:
    """It returns by the inquiry's deadline, and raises for nothing that is down."""
    ask, names, channels = inquiry.ask, plan.names, Channels(account)
    questions = HostQuestions(channels, inquiry)
    listed = ask(
        lambda: tuple(cluster_hosts(account, names, (r.name for r in control_plane(plan))))
    )
    groups = {
        role: (
            ask(host_group, account, names, role.name),
            ask(latest_refresh, account, names, role.name),
        )
        for role in host_groups(plan)
    }
    signals = ask(_signals, account, plan, listed)
    restoring = ask(_restoring, account, plan)
    unheard = ask(_unheard_topic, account, plan)
    pools = PoolQuestions(account, plan, questions)
    stores = {s.name: ask(_store, questions, s, listed) for s in (plan.etcd, plan.events_etcd)}
    specs = ask(_specs, account, plan)

    hosts = listed.otherwise(())
    servers = [host for host in hosts if host.role == API.name]
    running = {h: ask(questions.ask, h, HOST) for h in hosts}
    failures = {h: ask(questions.failures, h) for h in hosts if ROLES[h.role].nlb}
    healers = {h: ask(questions.healer, h) for h in servers}
    throttled = [ask(questions.throttled, h, plan.monitor.windows.rate) for h in servers]

    def hosts_of(role: Role) -> dict[str, GroupHost]:
        return {
            host.id: GroupHost(
                failures=answer.get(),
                healer=healers[host].otherwise(None) if host in healers else None,
            )
            for host, answer in failures.items()
            if host.role == role.name
        }

    return Snapshot(
        plan=plan,
        pools=pools.finish(servers),  # first, since it has further questions
        hosts=listed.get(),
        behind=_behind(plan, specs.get(), running),
        groups={
            role.name: HostGroup(
                role=role, group=group.get(), refresh=refresh.get(), hosts=hosts_of(role)
            )
            for role, (group, refresh) in groups.items()
        },
        stores={name: etcd.get() for name, etcd in stores.items()},
        restoring=restoring.otherwise(False),
        signals=signals.get(),
        throttled=merged(each.otherwise(()) for each in throttled),
        unheard_topic=unheard.otherwise(None),
        time=datetime.now(UTC),
    )


def _signals(
    account: LiveAccount, plan: ClusterPlan, hosts: Answer[tuple[FleetHost, ...]]
) -> Signals:
    if not (host := next((each for each in hosts.need() if each.role == "monitor"), None)):
        raise KubespokeError(f"it has no host; `pulumi up --refresh -s {plan.name}` launches one")
    metrics = metrics_of(account, plan.names, host)
    return Signals(
        rates=metrics.error_rates(),
        by_server=metrics.error_rates_by_server(),
        rejections=tuple(metrics.rejections()),
        alerts=tuple(metrics.firing()),
        heartbeat=metrics.has_heartbeat(),
    )


def _restoring(account: LiveAccount, plan: ClusterPlan) -> bool:
    s3 = account.session.client("s3", config=PATIENT)
    return read_marker(s3, plan.names.bucket(account.id)) is not None


# These import the Pulumi programs, which is slow. Meanwhile the other questions are under way.
def _unheard_topic(account: LiveAccount, plan: ClusterPlan) -> str | None:
    from control_plane.monitor.routing import topic_name

    name = topic_name(plan.names, "alerts")
    topic = f"arn:{account.partition}:sns:{plan.region}:{account.id}:{name}"
    sns = account.session.client("sns", config=PATIENT)
    pages = sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic)
    # One that is not confirmed has a word in place of its ARN.
    arns = pages.search("Subscriptions[].SubscriptionArn")
    return None if any(each.startswith("arn:") for each in arns) else topic


def _store(
    questions: HostQuestions, etcd: EtcdPlan, hosts: Answer[tuple[FleetHost, ...]]
) -> EtcdCluster:
    from kubespoke.operations.etcd.state import read_etcd

    for host in hosts.need():
        if host.role == etcd.name:
            questions.channels.to(host)  # here, where a silent AWS cannot hold up the exit
    inquiry = questions.inquiry
    return read_etcd(
        questions.channels, etcd, hosts.need(), min(inquiry.for_one, inquiry.left * 0.9)
    )


def _specs(account: LiveAccount, plan: ClusterPlan) -> Mapping[str, HostSpec]:
    from control_plane.specs import render_specs

    return render_specs(plan, account.id)[0]


def _behind(
    plan: ClusterPlan,
    specs: Mapping[str, HostSpec] | Unknown,
    running: Mapping[FleetHost, Answer[dict[str, Any]]],
) -> frozenset[str] | Unknown:
    if isinstance(specs, Unknown):
        return specs
    by_name = {plan.names.tags(name)["Name"]: spec for name, spec in specs.items()}
    return frozenset(
        host.id
        for host, answer in running.items()
        if (report := answer.otherwise({}))
        and not (host.name in by_name and spec_is_current(by_name[host.name], report))
    )
