"""The issuer, which every API host's spec has."""

import json
from dataclasses import replace

from control_plane.api.configs import ACCESS_SECONDS, LOCAL_API
from control_plane.units import daemon
from infra.keys.joining import PROFILES
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG
from infra.plan.spec import (
    CONFIG_DIRECTORY,
    INSTANCE_ID_FILE,
    Certificate,
    HostSpec,
    certificate_file,
    key_file,
    trust_file,
)
from infra.plan.timers import TIMERS

ISSUER = "kubespoke-issuer"
KUBERNETES_TAG = "kubespoke:kubernetes"
"""On API hosts and nodes, so that issuers and `pulumi up` know which versions run."""

_REAPER = "node-reaper"
_HOSTS = f"{CONFIG_DIRECTORY}/hosts.json"
# Rates are for 10 s on one host. Five hosts then stay under STS's 600 calls a second.
# A launch's whole burst may wait for STS at once: to refuse a node costs a handshake all the same.
_LIMITS = {"rate": "1000", "rate-per-key": "60", "concurrency": "1000"}


def with_issuer(spec: HostSpec, plan: ClusterPlan, account: str) -> HostSpec:
    leaf = Certificate(
        authority=KUBERNETES_CA, common_name=ISSUER, server=True, behind_balancer=True
    )
    # No built-in role lets a user delete Nodes, and this must work before any add-on exists.
    reaper = Certificate(
        authority=KUBERNETES_CA, common_name=ISSUER, groups=["system:masters"], client=True
    )
    unit = daemon(
        "Kubernetes certificates for AWS identities",
        "agent.api.issuer",
        port=ports.ISSUER,
        certificate=ISSUER,
        flags={
            "cluster": cluster_id(account, plan.region, plan.fleet, plan.name),
            "secret-prefix": plan.names.secret_prefix,
            "access-interval": str(ACCESS_SECONDS),
            "webhook-address": "127.0.0.1",
            "webhook-port": str(ports.ACCESS_WEBHOOK),
            **_LIMITS,
            "hosts": _HOSTS,
            "api": LOCAL_API,
            "trust": trust_file("kubernetes"),
            "client-certificate": certificate_file(_REAPER),
            "client-key": key_file(_REAPER),
            "instance-id-file": INSTANCE_ID_FILE,
            "sweep-interval": str(2 * TIMERS[plan.timers].heal_interval),
        },
    )
    return replace(
        spec,
        certificates=spec.certificates | {ISSUER: leaf, _REAPER: reaper},
        files=spec.files | {_HOSTS: json.dumps(_hosts(plan, account), indent=2) + "\n"},
        units=spec.units | {ISSUER: unit},
    )


def _hosts(plan: ClusterPlan, account: str) -> dict[str, object]:
    """It names no pool, so that adding one rolls no API host."""
    return {
        "account": account,
        "bucket": plan.names.bucket(account),
        "roles": {plan.names.role(role): role for role in PROFILES},
        "tags": {FLEET_TAG: plan.fleet, CLUSTER_TAG: plan.name},
        "role_tag": ROLE_TAG,
        "kubernetes_tag": KUBERNETES_TAG,
        "kubernetes": plan.kubernetes,
    }
