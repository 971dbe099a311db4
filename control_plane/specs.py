"""The specs of all of a control plane's hosts, and what they need in the bucket."""

from control_plane.api.spec import api_spec
from control_plane.cache.spec import cache_spec
from control_plane.channel_spec import with_channel
from control_plane.etcd.backups import with_backups
from control_plane.etcd.spec import etcd_spec
from control_plane.events_fallback_spec import with_events_fallback
from control_plane.gang_spec import with_gang_scheduler, with_gangs
from control_plane.healer_spec import with_healer
from control_plane.issuer_spec import with_issuer
from control_plane.logs_spec import with_logs
from control_plane.oidc_spec import with_oidc_issuer
from control_plane.watchers_spec import with_watchers
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import HostSpec
from infra.release.contents import role_release
from infra.release.oidc import OidcIssuer
from infra.release.prepare import Objects
from infra.release.programs import programs_of


def render_specs(plan: ClusterPlan, account: str) -> tuple[dict[str, HostSpec], Objects]:
    """The specs go by `api`, `cache` and each member's name."""

    def finished(spec: HostSpec, role: str, host: str) -> HostSpec:
        return with_channel(with_logs(spec, plan, account, role, host), role)

    programs, mirror = programs_of(plan), plan.download_mirror
    for_api = with_gang_scheduler(role_release("api", programs.api, mirror), plan)
    for_etcd = role_release("etcd", programs.etcd, mirror)
    api = with_healer(with_issuer(api_spec(plan, for_api), plan, account), plan)
    api = with_watchers(with_oidc_issuer(api, OidcIssuer(plan.names, account)))
    api = with_events_fallback(api)
    specs = {"api": finished(with_gangs(api, plan), "api", "api")}
    for store in (plan.etcd, plan.events_etcd):
        for member in store.members:
            spec = with_backups(etcd_spec(plan, store, member, for_etcd), plan, account)
            specs[member.name] = finished(spec, store.name, member.name)
    objects = {**for_api.objects, **for_etcd.objects}
    if plan.cache:
        for_cache = role_release("cache", (), mirror)
        specs["cache"] = finished(cache_spec(plan, plan.cache, for_cache), "cache", "cache")
        objects |= for_cache.objects
    return specs, objects | {spec.key: spec.encode for spec in specs.values()}
