"""A pool's Auto Scaling group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as NoConnectionError

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.ec2 import by_key
from infra.aws.failures import code_of, plain_errors
from infra.aws.reservations import find_reservation
from infra.plan.names import ClusterNames
from infra.protocol.capacity_blocks import BLOCK_TAG, Block
from infra.protocol.pools import PoolGroup, latest_launches, launch_failure
from kubespoke.operations.clients.https import UnavailableError

_PASSING = ("Throttling", "ResourceContention", "ScalingActivityInProgress")


class Groups:
    def __init__(self, account: LiveAccount, names: ClusterNames) -> None:
        self._client = account.session.client("autoscaling", config=PATIENT)
        self._account, self._names = account, names

    def describe(self, pool: str) -> PoolGroup | None:
        """One call lists all its instances, where EC2 would take a page for each thousand."""
        name = self._names.pool_group(pool)
        with self._errors(f"describe pool {pool}"):
            answer = self._client.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
        if not answer["AutoScalingGroups"]:
            return None
        [group] = answer["AutoScalingGroups"]
        return PoolGroup.read(pool, group, self._block(by_key(group["Tags"]).get(BLOCK_TAG)))

    def launches(self, group: str) -> Sequence[Mapping[str, Any]]:
        with self._errors(f"read the activities of {group}"):
            return latest_launches(self._client, group)

    def launch_failure(self, group: str) -> str | None:
        return launch_failure(self.launches(group))

    def resize(self, group: PoolGroup, desired: int) -> None:
        with self._errors(f"resize pool {group.pool}"):
            self._client.set_desired_capacity(
                AutoScalingGroupName=group.name, DesiredCapacity=desired
            )

    def terminate(self, instance: str, *, decrement: bool) -> None:
        with self._errors(f"terminate {instance}"):
            self._client.terminate_instance_in_auto_scaling_group(
                InstanceId=instance, ShouldDecrementDesiredCapacity=decrement
            )

    def _block(self, id_: str | None) -> Block | None:
        if id_ is None:
            return None
        with self._errors(f"describe the Capacity Block {id_}"):
            held = find_reservation(self._account.session.client("ec2", config=PATIENT), id_)
        return Block.read(held) if held else Block.forgotten(id_)

    @contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        doing = f"{doing} of {self._names.cluster}"
        with plain_errors(doing):
            try:
                yield
            except (ClientError, HTTPClientError, NoConnectionError) as error:
                if isinstance(error, ClientError) and not _passes(error):
                    raise
                raise UnavailableError(f"cannot {doing}: {error}") from error


def _passes(error: ClientError) -> bool:
    return (
        code_of(error) in _PASSING
        or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
        # It has gone since we looked, as a spot instance may at any time.
        or "No managed instance found" in str(error)
    )
