"""What the account still holds of a cluster or of the hub, once its stacks are empty."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from botocore.exceptions import ClientError

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.ec2 import Kind, by_key, tagged
from infra.aws.failures import code_of, plain_errors
from infra.aws.host_parts import INSTANCE, INTERFACE
from infra.keys.names import CLUSTER_KEYS, VPN_CA
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ClusterNames, HubNames
from kubespoke.operations.etcd.backups import catalog_of
from kubespoke.operations.phrases import counted

_CLAIM_TAGS = "kubernetes.io/created-for/pvc"


@dataclass(frozen=True)
class Leftover:
    kind: str
    name: str
    why: str


def left_of_cluster(account: LiveAccount, names: ClusterNames) -> list[Leftover]:
    with plain_errors(f"list what is left of {names.cluster}"):
        left = []
        if _has_bucket(account, bucket := names.backup_bucket(account.id)):
            backups = catalog_of(account, names).names()
            left.append(Leftover("bucket", bucket, f"holds {counted(len(backups), 'backup')}"))
        if _has_bucket(account, bucket := names.logs_bucket(account.id)):
            left.append(
                Leftover("bucket", bucket, "holds audit logs and journals, until they expire")
            )
        why = "for the backups, and for a new cluster of this name"
        left += _secrets(account, names.secret_prefix, CLUSTER_KEYS, why)
        ec2 = account.session.client("ec2", config=PATIENT)
        for kind in get_args(Kind):  # what a person or a driver may have made
            ending = {"Name": "shutting-down", "Code": 32}
            found = (e for e in tagged(ec2, kind, names.own_tags) if e.get("State") != ending)
            left += [Leftover(kind.replace("_", " "), each["Id"], _why(each)) for each in found]
    return left


def _why(resource: Mapping[str, Any]) -> str:
    claim = [resource["Tags"].get(f"{_CLAIM_TAGS}/{part}") for part in ("namespace", "name")]
    if all(claim):
        return f"holds the data of the claim {'/'.join(claim)}"
    return "has the cluster's tags, but no stack holds it"


def left_of_hub(account: LiveAccount, names: HubNames) -> list[Leftover]:
    with plain_errors("list what is left of the hub"):
        why = "so that VPN profiles work with a new hub"
        left = list(_secrets(account, names.secret_prefix, [VPN_CA], why))
        certificates = account.vpn_ca(names).server_certificates()
        left += [Leftover("certificate", arn, why) for arn in certificates]
        if _has_bucket(account, bucket := names.bucket(account.id)):
            left.append(Leftover("bucket", bucket, "records VPN certificates and rollouts"))
    return left


def attached_spokes(account: LiveAccount, fleet: str) -> list[str]:
    """By their tags, so also those that have left the fleet file."""
    with plain_errors("list the hub's attachments"):
        ec2 = account.session.client("ec2", config=PATIENT)
        pages = ec2.get_paginator("describe_transit_gateway_vpc_attachments").paginate()
        live = "TransitGatewayVpcAttachments[?!contains(['deleted', 'failed'], State)].Tags"
        tags = [by_key(each) for each in pages.search(live)]
    return sorted({t[CLUSTER_TAG] for t in tags if t.get(FLEET_TAG) == fleet and CLUSTER_TAG in t})


def _has_bucket(account: LiveAccount, bucket: str) -> bool:
    s3 = account.session.client("s3", config=PATIENT)
    try:
        s3.list_objects_v2(Bucket=bucket, MaxKeys=1)
    except s3.exceptions.NoSuchBucket:
        return False
    return True


def _secrets(
    account: LiveAccount, prefix: str, keys: Iterable[str], why: str
) -> Iterator[Leftover]:
    secrets = account.session.client("secretsmanager", config=PATIENT)
    for key in keys:
        try:
            secrets.describe_secret(SecretId=prefix + key)
        except ClientError as error:
            if code_of(error) != "ResourceNotFoundException":
                raise
        else:
            yield Leftover("secret", prefix + key, why)


def remove_orphans(
    account: LiveAccount,
    names: ClusterNames,
    recorded: Collection[str],
    note: Callable[[str], None],
) -> None:
    """Only in a VPC that is `recorded`. Volumes block nothing, so they stay and are listed."""
    parts = [p for p in account.host_parts(names) if p.vpc in recorded and p.id not in recorded]
    ec2 = account.session.client("ec2", config=PATIENT)
    with plain_errors(f"remove what an interrupted update of {names.cluster} left"):
        if hosts := [part.id for part in parts if part.type == INSTANCE]:
            note(f"- terminating {', '.join(hosts)}, which an interrupted update left")
            ec2.terminate_instances(InstanceIds=hosts)
            ec2.get_waiter("instance_terminated").wait(
                InstanceIds=hosts, WaiterConfig={"Delay": 3, "MaxAttempts": 200}
            )
        for interface in (part.id for part in parts if part.type == INTERFACE):
            note(f"- deleting {interface}, which an interrupted update left")
            ec2.delete_network_interface(NetworkInterfaceId=interface)
