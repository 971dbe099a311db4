"""What EC2 says about instances. An answer is whole, or it is an error."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from infra.errors import KubespokeError

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

# The next round is the retry. Retries within one would add to EC2's throttling.
NO_RETRIES = Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=10)
IDS_PER_CALL = 200  # the most values that EC2 takes in a call's filters
ALIVE = ("pending", "running")


@dataclass(frozen=True, kw_only=True)
class Instance:
    id: str
    state: str
    address: str
    tags: Mapping[str, str]


class Ec2:
    def __init__(self, client: EC2Client) -> None:
        self._client = client

    def by_id(self, ids: Collection[str]) -> dict[str, Instance]:
        # A filter, since with InstanceIds one unknown id fails the call for all the others.
        ordered, found = sorted(ids), dict[str, Instance]()
        for start in range(0, len(ordered), IDS_PER_CALL):
            found |= self._describe({"instance-id": ordered[start : start + IDS_PER_CALL]})
        return found

    def alive_with(self, tags: Mapping[str, str]) -> dict[str, Instance]:
        filters: dict[str, Sequence[str]] = {f"tag:{key}": [value] for key, value in tags.items()}
        return self._describe(filters | {"instance-state-name": ALIVE})

    def _describe(self, filters: Mapping[str, Sequence[str]]) -> dict[str, Instance]:
        pages = self._client.get_paginator("describe_instances").paginate(
            Filters=[{"Name": name, "Values": values} for name, values in filters.items()],
            PaginationConfig={"PageSize": 1000},
        )
        try:
            listed = list(pages.search("Reservations[].Instances[]"))
        except (BotoCoreError, ClientError) as error:
            raise KubespokeError(f"EC2 gave no answer: {error}") from error
        # A page with no reservations at all is searched to None.
        return {each["InstanceId"]: _instance(each) for each in listed if each}


def _instance(described: Mapping[str, Any]) -> Instance:
    return Instance(
        id=described["InstanceId"],
        state=described["State"]["Name"],
        address=described.get("PrivateIpAddress", ""),
        tags={tag["Key"]: tag["Value"] for tag in described.get("Tags", ())},
    )
