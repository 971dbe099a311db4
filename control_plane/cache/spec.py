"""What a cache host runs."""

import json
from dataclasses import replace

from control_plane.units import daemon
from infra.keys.joining import CACHE, CACHE_AUDIENCE, CACHE_SERVING
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cache import CachePlan
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    CONFIG_DIRECTORY,
    REFERENCES_FILE,
    Certificate,
    HostSpec,
    certificate_file,
    key_file,
    trust_file,
)
from infra.release.contents import RoleRelease

UNIT = "kubespoke-cache"
LIMITS = {"readers": "40000", "readers-per-caller": "32", "stall-seconds": "30"}

_RESOURCES = f"{CONFIG_DIRECTORY}/resources.json"


def cache_spec(plan: ClusterPlan, cache: CachePlan, release: RoleRelease) -> HostSpec:
    leaf = Certificate(authority=KUBERNETES_CA, common_name=UNIT)
    unit = daemon(
        "The watch cache",
        "agent.cache.daemon",
        port=ports.CACHE,
        certificate=CACHE_SERVING,
        flags={
            "health-port": str(ports.AGENT_METRICS),
            "references": REFERENCES_FILE,
            "trust": trust_file("kubernetes"),
            "client-certificate": certificate_file(CACHE),
            "client-key": key_file(CACHE),
            "resources": _RESOURCES,
            "audience": CACHE_AUDIENCE,
            **LIMITS,
        },
    )
    return HostSpec(
        role="cache",
        agent=release.agent,
        programs={},
        secret_prefix=plan.names.secret_prefix,
        trust={"kubernetes": [KUBERNETES_CA]},
        certificates={
            CACHE: replace(leaf, client=True, profile=CACHE),
            CACHE_SERVING: replace(leaf, server=True, profile=CACHE_SERVING),
        },
        files={_RESOURCES: json.dumps(dict(cache.resources), indent=2) + "\n"},
        units={UNIT: unit},
    )
