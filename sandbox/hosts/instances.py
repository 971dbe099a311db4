"""Instances and volumes, as the account describes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

ROOT_DEVICES = ("/dev/xvda", "/dev/sda1")


@dataclass(frozen=True, kw_only=True)
class Instance:
    id: str
    region: str
    zone: str
    address: str
    type: str
    image: str
    running: bool
    tags: dict[str, str]
    profile: str | None
    requires_token: bool
    restarts: int
    """How often EC2 was told to stop or reboot it, which may be over before anyone looks."""
    interface: str
    """The id of its primary interface, which the next two are of."""
    mac: str
    prefixes: tuple[str, ...]
    hop_limit: int
    efa_devices: int = 0

    def has(self, address: str) -> bool:
        blocks = map(IPv4Network, (self.address, *self.prefixes))
        return any(IPv4Address(address) in block for block in blocks)

    @property
    def hostname(self) -> str:
        return f"ip-{self.address.replace('.', '-')}"


@dataclass(frozen=True, kw_only=True)
class Volume:
    id: str
    gibibytes: int
    attached_to: str | None
    """None also for a root volume, whose part the host's overlay plays."""


def read_instances(ec2: "EC2Client", restarts: Mapping[str, int]) -> Iterator[Instance]:
    existing = ["pending", "running", "stopping", "stopped"]
    pages = ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "instance-state-name", "Values": existing}]
    )
    for each in pages.search("Reservations[].Instances[]"):
        profile = each.get("IamInstanceProfile", {}).get("Arn", "")
        [primary] = (
            interface
            for interface in each["NetworkInterfaces"]
            if interface["Attachment"]["DeviceIndex"] == 0
            and not interface["Attachment"].get("NetworkCardIndex")
        )
        yield Instance(
            id=each["InstanceId"],
            region=ec2.meta.region_name,
            zone=each["Placement"]["AvailabilityZone"],
            address=each.get("PrivateIpAddress", ""),
            type=each["InstanceType"],
            image=each["ImageId"],
            running=each["State"]["Name"] == "running",
            tags={tag["Key"]: tag["Value"] for tag in each.get("Tags", [])},
            profile=profile.rpartition("/")[2] or None,
            requires_token=each.get("MetadataOptions", {}).get("HttpTokens") == "required",
            restarts=restarts.get(each["InstanceId"], 0),
            interface=primary["NetworkInterfaceId"],
            mac=primary["MacAddress"],
            prefixes=tuple(prefix["Ipv4Prefix"] for prefix in primary.get("Ipv4Prefixes", [])),
            hop_limit=each["MetadataOptions"]["HttpPutResponseHopLimit"],
            efa_devices=sum("efa" in i.get("InterfaceType", "") for i in each["NetworkInterfaces"]),
        )


def read_volumes(ec2: "EC2Client") -> Iterator[Volume]:
    for each in ec2.get_paginator("describe_volumes").paginate().search("Volumes[]"):
        holders = (
            attachment["InstanceId"]
            for attachment in each.get("Attachments", [])
            if attachment["State"] == "attached" and attachment["Device"] not in ROOT_DEVICES
        )
        yield Volume(id=each["VolumeId"], gibibytes=each["Size"], attached_to=next(holders, None))
