"""Address ranges, as calls give them and as VPCs hold them."""

from ipaddress import IPv4Network
from typing import Any

from sandbox.cloud.ec2.errors import invalid


def parse_range(text: str | None) -> IPv4Network:
    try:
        if text and "/" in text:
            return IPv4Network(text)
    except ValueError:
        pass
    raise invalid(f"{text} is not a valid CIDR block")


def vpc_ranges(vpc: Any) -> list[IPv4Network]:
    return [
        IPv4Network(block["cidr_block"], strict=False)
        for block in vpc.get_cidr_block_association_set()
        if block["cidr_block_state"]["state"] == "associated"
    ]
