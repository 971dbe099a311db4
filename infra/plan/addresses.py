"""Where everything sits in a CIDR.

The slots are a stored format: live subnets and etcd members hold these addresses, so moving one
replaces them. They depend on a zone's letter, never on its position in a list.
"""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network
from typing import Literal

EtcdName = Literal["etcd", "events-etcd"]

ZONE_LETTERS = "abcdefgh"
FIXED_PREFIX = 20
BLOCK_PREFIX = 16
"""AWS's largest VPC block, and largest subnet."""
MAX_VPC_BLOCKS = 5
DOCKER_RANGE = IPv4Network("172.17.0.0/16")
PRIVATE_FAMILIES = tuple(
    map(IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"))
)

# Each kind of subnet: its offset in zone a, the step from zone to zone, and its prefix length.
_SLOTS = {
    "control": (0, 256, 24),
    "etcd": (2048, 128, 27),
    "transit": (2048 + 32, 128, 28),
    "public": (2048 + 48, 128, 28),
    "elb": (3072, 128, 25),
    "hub-access": (0, 64, 27),
    "hub-transit": (32, 64, 28),
}
_FIRST_MEMBER = {"etcd": 10, "events-etcd": 20}
_AWS_RESERVED = 4  # at the start of every subnet


def subnet(cidr: IPv4Network, kind: str, zone: str) -> IPv4Network:
    offset, step, prefix = _SLOTS[kind]
    start = int(cidr.network_address) + offset + step * ZONE_LETTERS.index(zone[-1])
    return IPv4Network((start, prefix))


def member_address(cidr: IPv4Network, store: EtcdName, index: int, zone: str) -> IPv4Address:
    return subnet(cidr, "etcd", zone)[_FIRST_MEMBER[store] + index]


def fixed_range(cidr: IPv4Network) -> IPv4Network:
    """The part of a cluster's CIDR that holds its slots, and so no pool."""
    return IPv4Network((cidr.network_address, FIXED_PREFIX))


def hub_prefix(zones: Iterable[str]) -> int:
    """The prefix length of the smallest hub that has slots for these zones."""
    _, step, _ = _SLOTS["hub-access"]
    addresses = step * (ZONE_LETTERS.index(max(zone[-1] for zone in zones)) + 1)
    return 32 - (addresses - 1).bit_length()


def vpc_blocks(cidr: IPv4Network, pools: Iterable[IPv4Network]) -> tuple[IPv4Network, ...]:
    """The primary block, then each further /16 that a pool touches."""
    if cidr.prefixlen >= BLOCK_PREFIX:
        return (cidr,)
    touched = {
        part.supernet(new_prefix=BLOCK_PREFIX)
        for used in (fixed_range(cidr), *pools)
        for part in pool_subnets(used)
    }
    return tuple(sorted(touched))


def pool_subnets(pool: IPv4Network) -> tuple[IPv4Network, ...]:
    return tuple(pool.subnets(new_prefix=max(pool.prefixlen, BLOCK_PREFIX)))


def pool_capacity(prefixlen: int, prefixes: int) -> int:
    """How many nodes fit: 7/8 of each subnet gives pods their /28s, the rest nodes an address."""
    size: int = 2 ** (32 - max(prefixlen, BLOCK_PREFIX))
    subnets: int = 2 ** max(BLOCK_PREFIX - prefixlen, 0)
    usable = size * 7 // 8 // 16 - 1  # the last /28 holds an address that AWS keeps
    return subnets * max(0, min(usable // prefixes, size // 8 - _AWS_RESERVED))


def pool_prefix(nodes: int, prefixes: int) -> int:
    """The prefix length of the smallest pool that holds these nodes."""
    return next(n for n in range(28, 0, -1) if pool_capacity(n, prefixes) >= nodes)


def free_range(
    within: IPv4Network, prefixlen: int, taken: Iterable[IPv4Network]
) -> IPv4Network | None:
    """The lowest CIDR of this size that overlaps nothing taken."""
    size = 2 ** (32 - prefixlen)
    start = int(within.network_address)
    for first, last in sorted((int(t.network_address), int(t.broadcast_address)) for t in taken):
        if first < start + size and last >= start:
            start = (last // size + 1) * size
    fits = start + size - 1 <= int(within.broadcast_address)
    return IPv4Network((start, prefixlen)) if fits else None
