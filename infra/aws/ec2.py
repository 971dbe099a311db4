"""Lists what EC2 has under some tags. Every listing of hosts and their parts goes through here."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

Kind = Literal["instance", "volume", "network_interface", "security_group", "snapshot", "vpc"]

# Each leaves out what is deleted, or about to be.
_LIVE: dict[Kind, str] = {
    "instance": "Reservations[].Instances[] | [?State.Name != 'terminated']",
    "volume": "Volumes[?!contains(['deleting', 'deleted'], State)]",
    "network_interface": "NetworkInterfaces[]",
    "security_group": "SecurityGroups[]",
    "snapshot": "Snapshots[]",
    "vpc": "Vpcs[]",
}


def tagged(
    ec2: Any,
    kind: Kind,
    tags: Mapping[str, str | Iterable[str]],
    filters: Mapping[str, Iterable[str]] | None = None,
) -> Iterator[dict[str, Any]]:
    """EC2's descriptions, each with its `Id`, and with `Tags` as a mapping."""
    every = {**{f"tag:{key}": values for key, values in tags.items()}, **(filters or {})}
    pages = ec2.get_paginator(f"describe_{kind}s").paginate(
        Filters=[
            {"Name": name, "Values": [values] if isinstance(values, str) else list(values)}
            for name, values in every.items()
        ],
        PaginationConfig={"PageSize": 1000} if kind == "instance" else {},
    )
    id_key = f"{kind.removeprefix('security_').title().replace('_', '')}Id"
    for each in pages.search(_LIVE[kind]):
        own = by_key(each.get("Tags") or each.get("TagSet", ()))
        yield each | {"Id": each[id_key], "Tags": own}


def listed(tags: Mapping[str, str]) -> Any:
    """As AWS's calls take them."""
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def by_key(tags: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """From the list that AWS's calls give."""
    return {tag["Key"]: tag["Value"] for tag in tags}
