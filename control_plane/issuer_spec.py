"""The issuer, which every API host's spec has."""

import json
from dataclasses import replace

from control_plane.daemon import daemon
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import CONFIG_DIRECTORY, Certificate, HostSpec

ISSUER = "kubespoke-issuer"

_ACCESS = f"{CONFIG_DIRECTORY}/access.json"
# Rates are for 10 s on one host. Five hosts then stay under STS's 600 calls a second.
_LIMITS = {"rate": "1000", "rate-per-key": "60", "concurrency": "64"}


def with_issuer(spec: HostSpec, plan: ClusterPlan, account: str) -> HostSpec:
    leaf = Certificate(
        authority=KUBERNETES_CA, common_name=ISSUER, server=True, behind_balancer=True
    )
    unit = daemon(
        "Kubernetes certificates for AWS identities",
        "agent.api.issuer",
        port=ports.ISSUER,
        certificate=ISSUER,
        flags={
            "cluster": cluster_id(account, plan.region, plan.fleet, plan.name),
            "secret-prefix": plan.names.secret_prefix,
            "access": _ACCESS,
            **_LIMITS,
        },
    )
    return replace(
        spec,
        certificates=spec.certificates | {ISSUER: leaf},
        files=spec.files | {_ACCESS: json.dumps(dict(plan.access), indent=2) + "\n"},
        units=spec.units | {ISSUER: unit},
    )
