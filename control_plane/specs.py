"""The specs of a cluster's hosts, and what they need in the bucket."""

from dataclasses import replace

from control_plane.api.gangs import with_coscheduler
from control_plane.api.spec import api_spec
from control_plane.daemons import daemons
from control_plane.etcd.spec import etcd_spec
from control_plane.monitor.spec import monitor_spec
from control_plane.units import Host
from infra.keys.names import KUBERNETES_CA, OPERATOR_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.pool import PoolPlan
from infra.plan.roles import API, CACHE, MONITOR, ROLES, Role
from infra.plan.spec import CHANNEL, LOG_SHIPPER, HostSpec
from infra.release.binaries import binaries_of
from infra.release.contents import Binaries, with_agent
from infra.release.prepare import Objects


def render_specs(plan: ClusterPlan, account: str) -> tuple[dict[str, HostSpec], Objects]:
    """The control plane's, by each etcd member's name and by each other role's."""
    wanted, mirror = binaries_of(plan), plan.download_mirror
    api = with_coscheduler(Binaries.of(wanted.api, mirror), plan)
    etcd, monitor = Binaries.of(wanted.etcd, mirror), Binaries.of(wanted.monitor, mirror)
    bare = {
        member.name: (ROLES[cluster.name], etcd_spec(plan, cluster, member, etcd.keys))
        for cluster in (plan.etcd, plan.events_etcd)
        for member in cluster.members
    }
    bare[API.name] = API, api_spec(plan, account, api.keys)
    bare[MONITOR.name] = MONITOR, monitor_spec(plan, account, monitor.keys)
    if plan.cache:
        trust, prefix = {"kubernetes": [KUBERNETES_CA]}, plan.names.secret_prefix
        bare[CACHE.name] = CACHE, HostSpec(role=CACHE.name, secret_prefix=prefix, trust=trust)

    specs, objects = {}, {**api.objects, **etcd.objects, **monitor.objects}
    for name, (role, spec) in bare.items():
        specs[name], needed = complete(spec, plan, account, role, name)
        objects |= needed
    return specs, objects


def complete(
    spec: HostSpec,
    plan: ClusterPlan,
    account: str,
    role: Role,
    name: str,
    pool: PoolPlan | None = None,
) -> tuple[HostSpec, Objects]:
    """Adds the role's daemons, and the code that the host then runs."""
    own = daemons(plan, role)
    names = [*spec.units, *(daemon.name for daemon in own)]
    host = Host(account=account, role=role, name=name, spec=spec, units=names, pool=pool)
    units, certificates, files = dict(spec.units), dict(spec.certificates), dict(spec.files)
    for daemon in own:
        units[daemon.name] = daemon.unit(host)
        certificates |= daemon.certificates(host)
        files |= daemon.files(host)
    # Units stop in reverse order, so the shipper is there for the last lines of the others.
    for other in units.keys() - {LOG_SHIPPER, CHANNEL} if LOG_SHIPPER in units else ():
        units[other] = replace(units[other], after=[*units[other].after, LOG_SHIPPER])
    whole = replace(
        spec,
        trust=spec.trust | {CHANNEL: [OPERATOR_CA]},
        certificates=certificates,
        files=files,
        units=units,
        issuer_port=ports.ISSUER if role.joins or role is API else None,
    )
    return with_agent(whole, plan.download_mirror, pool.architecture if pool else "amd64")
