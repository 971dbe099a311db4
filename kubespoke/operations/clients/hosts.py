"""A fleet's hosts, as EC2 lists them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.ec2 import tagged
from infra.aws.failures import plain_errors
from infra.errors import BadInputError
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG, ClusterNames

_SHOWN = 20
_IDS_PER_CALL = 198  # EC2 takes 200 values in a call's filters, and two are taken
_RUNNING = {"instance-state-name": ["running"]}


class NoSuchHostError(BadInputError):
    pass


@dataclass(frozen=True, kw_only=True)
class FleetHost:
    id: str
    address: str
    name: str
    role: str
    names: ClusterNames
    launched: datetime | None = None


def running_hosts(account: LiveAccount, fleet: str) -> list[FleetHost]:
    return _hosts(account, {FLEET_TAG: fleet}, _RUNNING)


def cluster_hosts(
    account: LiveAccount, names: ClusterNames, roles: Iterable[str]
) -> list[FleetHost]:
    """EC2 does the filtering, so thousands of nodes do not slow a check of the control plane."""
    return _hosts(account, {**names.own_tags, ROLE_TAG: roles}, _RUNNING)


def stopped_hosts(account: LiveAccount, names: ClusterNames) -> list[FleetHost]:
    return _hosts(account, names.own_tags, {"instance-state-name": ["stopping", "stopped"]})


def hosts_by_id(account: LiveAccount, fleet: str, ids: Iterable[str]) -> list[FleetHost]:
    """Those of them that run."""
    ordered, hosts = sorted(ids), []
    for start in range(0, len(ordered), _IDS_PER_CALL):
        some = {"instance-id": ordered[start : start + _IDS_PER_CALL]}
        hosts += _hosts(account, {FLEET_TAG: fleet}, _RUNNING | some)
    return hosts


def _hosts(
    account: LiveAccount, tags: Mapping[str, str | Iterable[str]], filters: dict[str, list[str]]
) -> list[FleetHost]:
    with plain_errors(f"list the hosts of {tags[FLEET_TAG]}"):
        ec2 = account.session.client("ec2", config=PATIENT)
        hosts = [
            FleetHost(
                id=instance["Id"],
                address=instance["PrivateIpAddress"],
                name=own.get("Name", ""),
                role=own.get(ROLE_TAG, ""),
                names=ClusterNames(own[FLEET_TAG], own[CLUSTER_TAG], ec2.meta.region_name),
                launched=instance["LaunchTime"],
            )
            for instance in tagged(ec2, "instance", tags, filters)
            if CLUSTER_TAG in (own := instance["Tags"])
        ]
    return sorted(hosts, key=lambda host: (host.name, host.id))


def find_host(account: LiveAccount, fleet: str, wanted: str) -> FleetHost:
    # Compared here, since EC2's filters would take `*` and `?` for wildcards.
    hosts = running_hosts(account, fleet)
    found = [host for host in hosts if wanted in (host.id, host.address, host.name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInputError(f"{len(found)} hosts are {wanted}; give one's id:{_listed(found)}")
    if not hosts:
        raise NoSuchHostError(
            f"{fleet} has no running host in account {account.id}; "
            "check your AWS profile, or run `pulumi up`"
        )
    raise NoSuchHostError(
        f"{fleet} has no running host {wanted!r}; give an id, address or name:{_listed(hosts)}"
    )


def _listed(hosts: list[FleetHost]) -> str:
    lines = [f"\n  {host.id}  {host.address:15}  {host.name}" for host in hosts[:_SHOWN]]
    return "".join(lines) + (f"\n  and {len(hosts) - _SHOWN} more" if hosts[_SHOWN:] else "")
