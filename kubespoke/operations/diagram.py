"""A fleet as a Mermaid flowchart.

Ids are numbered, and names appear only in quoted labels: `end` and `a--b` are syntax to Mermaid.
"""

import re
from collections.abc import Iterator

from infra.fleet import Fleet
from infra.plan.cluster import plan_cluster


def draw(fleet: Fleet) -> str:
    lines = list(_hub(fleet))
    for number, name in enumerate(fleet.clusters, 1):
        lines += _cluster(fleet, name, f"c{number}")
    return "\n  ".join(["flowchart LR", *lines])


def _hub(fleet: Fleet) -> Iterator[str]:
    hub = fleet.hub
    gateway = _label("transit gateway", "no path between clusters")
    yield f"hub[{_label('hub', hub.cidr)}] --> gateway({gateway})"
    yield f"people([{_label('people')}])"
    if hub.vpn:
        sign_in = "SAML" if hub.saml_provider else "certificates"
        yield f"people --> vpn[{_label('Client VPN', sign_in)}] --> hub"
    if hub.office_cidrs:
        yield f"people --> offices[{_label('offices', *hub.office_cidrs)}] -.-> gateway"
    if not hub.vpn and not hub.office_cidrs:
        yield f"people -.->|{_label('your own way in')}| hub"


def _cluster(fleet: Fleet, name: str, id_: str) -> Iterator[str]:
    plan = plan_cluster(fleet, name)
    api = _label("API group", f"{plan.api.servers} x {plan.api.instance_type}")
    yield f"subgraph {id_}[{_label(f'{name} {plan.cidr}')}]"
    yield f"  {id_}lb[{_label('load balancer')}] --> {id_}api[{api}]"
    for key, title, etcd in (
        ("etcd", "etcd", plan.etcd),
        ("events", "events etcd", plan.events_etcd),
    ):
        size = f"{len(etcd.members)} x {etcd.instance_type}"
        yield f"  {id_}api --> {id_}{key}[({_label(title, size)})]"
    for number, (title, pool) in enumerate(fleet.clusters[name].pools.items(), 1):
        size = f"{pool.min} to {pool.max} x {pool.instance_type}"
        yield f"  {id_}pool{number}[[{_label(f'pool {title}', size)}]] --> {id_}lb"
    yield "end"
    yield f"gateway --> {id_}lb"


def _label(*lines: object) -> str:
    escaped = (re.sub(r"[^\w ./-]", lambda found: f"#{ord(found[0])};", str(x)) for x in lines)
    return f'"{"<br>".join(escaped)}"'
