"""What the add-ons publish of the fleet file: the pools and the teams.

Controllers read it, so that an edit rolls no API host. So does a researcher with no fleet file.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from infra.plan.spec import read_versioned
from infra.protocol.objects import GPU, Object

FORMAT = 1
CLUSTER_INFO = "kubespoke-cluster-info"
_KEY = "json"


@dataclass(frozen=True, kw_only=True)
class Autoscale:
    idle_seconds: int
    launch_seconds: int


@dataclass(frozen=True, kw_only=True)
class PoolInfo:
    name: str
    instance_type: str = ""
    max: int
    spares: int = 0
    gpu: bool = False
    gpus: int = 0
    vcpus: int = 0
    memory_mib: int = 0
    """These three are of one node, and 0 for a type that is newer than the table."""
    efa_devices: int = 0
    max_pods: int = 13
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Object, ...] = ()
    mounts: tuple[str, ...] = ()
    first_mount: str | None = None
    prepaid: bool = False
    autoscale: Autoscale | None = None

    @property
    def for_jobs(self) -> int:
        """The most nodes that work can have."""
        return self.max - self.spares

    @property
    def resource(self) -> str:
        """What a quota of its nodes is counted in."""
        return GPU if self.gpu else "cpu"

    @property
    def per_node(self) -> int:
        """Of that resource."""
        return self.gpus if self.gpu else self.vcpus


@dataclass(frozen=True, kw_only=True)
class Team:
    """A group, with the namespaces whose work counts as its own."""

    name: str
    namespaces: tuple[str, ...]
    quota: Mapping[str, int] = field(default_factory=dict)
    """Nodes, by pool."""
    borrow: bool = True

    def limit(self, pool: PoolInfo) -> int:
        """The most nodes that it can ever have."""
        return pool.for_jobs if self.borrow else self.quota.get(pool.name, 0)

    def cluster_queue(self, pool: str) -> str:
        """A group's name may be any text, and this must fit a label."""
        if re.fullmatch("[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?", self.name):
            return f"{self.name}.{pool}"
        return f"team-{hashlib.sha256(self.name.encode()).hexdigest()[:12]}.{pool}"


@dataclass(frozen=True, kw_only=True)
class ClusterInfo:
    name: str = ""
    gang_scheduling: bool = True
    pools: tuple[PoolInfo, ...] = ()
    teams: tuple[Team, ...] = ()

    @property
    def queued_pools(self) -> list[PoolInfo]:
        """Those that a quota names. Every team's work there goes through Kueue."""
        return [pool for pool in self.pools if any(pool.name in each.quota for each in self.teams)]

    def pool(self, name: str | None) -> PoolInfo | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    def team_of(self, namespace: str) -> Team | None:
        return next((team for team in self.teams if namespace in team.namespaces), None)

    def queue_for(self, namespace: str, pool: str) -> tuple[Team, PoolInfo] | None:
        """Whose queue such work waits in, if in any."""
        queued = next((each for each in self.queued_pools if each.name == pool), None)
        return (team, queued) if queued and (team := self.team_of(namespace)) else None

    def as_data(self) -> dict[str, str]:
        return {_KEY: json.dumps({"format": FORMAT, **asdict(self)})}

    @classmethod
    def read(cls, config_map: Object) -> Self:
        data = read_versioned(config_map["data"][_KEY], FORMAT, f"the ConfigMap {CLUSTER_INFO}")
        teams = (Team(**each | {"namespaces": tuple(each["namespaces"])}) for each in data["teams"])
        data |= {"pools": tuple(map(_pool, data["pools"])), "teams": tuple(teams)}
        return cls(**data)


def _pool(data: Object) -> PoolInfo:
    autoscale = data["autoscale"] and Autoscale(**data["autoscale"])
    data |= {"autoscale": autoscale, **{key: tuple(data[key]) for key in ("taints", "mounts")}}
    return PoolInfo(**data)
