"""EC2's instance types, known offline. scripts/instance_types.py writes the table."""

import csv
import re
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal

TABLE = Path(__file__).with_suffix(".csv")

Architecture = Literal["amd64", "arm64"]
EC2_ARCHITECTURES: dict[Architecture, str] = {"amd64": "x86_64", "arm64": "arm64"}

_NAME = re.compile(r"(?P<series>[a-z]+)(?P<generation>[0-9]*)(?P<options>[^.]*)\.(?P<size>.+)")


@dataclass(frozen=True, kw_only=True)
class InstanceType:
    name: str
    architecture: Architecture
    vcpus: int
    memory_mib: int
    gpus: int
    """NVIDIA's."""
    cards: int
    efa_cards: tuple[int, ...]
    """The network cards that take an EFA interface."""
    disks: int
    """Local NVMe disks."""
    disk_gb: int
    prefixes: int
    """How many /28s an interface has room for. Only Nitro types take any."""
    markets: tuple[str, ...]
    """How it is sold: `on-demand`, `spot` or `capacity-block`."""


COLUMNS = [field.name for field in fields(InstanceType)]


def from_ec2(described: Any) -> InstanceType:
    """From an entry of DescribeInstanceTypes."""
    network, local = described["NetworkInfo"], described.get("InstanceStorageInfo", {})
    gpus = (
        g for g in described.get("GpuInfo", {}).get("Gpus", ()) if g["Manufacturer"] == "NVIDIA"
    )
    disks = local["Disks"] if local.get("NvmeSupport") == "required" else ()
    efa_cards = [
        card["NetworkCardIndex"]
        for card in network["NetworkCards"]
        if "efa-only" in card.get("InterfaceTypes", ["efa-only"])
    ]
    arm = "arm64" in described["ProcessorInfo"]["SupportedArchitectures"]
    xen = described.get("Hypervisor") == "xen"  # bare metal names no hypervisor
    return InstanceType(
        name=described["InstanceType"],
        architecture="arm64" if arm else "amd64",
        vcpus=described["VCpuInfo"]["DefaultVCpus"],
        memory_mib=described["MemoryInfo"]["SizeInMiB"],
        gpus=sum(each.get("LogicalGpuCount") or each["Count"] for each in gpus),
        cards=len(network["NetworkCards"]),
        efa_cards=tuple(efa_cards[: network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)]),
        disks=sum(each["Count"] for each in disks),
        disk_gb=max((each["SizeInGB"] for each in disks), default=0),
        # A prefix takes the place of an address, and the node has one of its own.
        prefixes=0 if xen else network["Ipv4AddressesPerInterface"] - 1,
        markets=tuple(described["SupportedUsageClasses"]),
    )


def look_up(name: str) -> InstanceType | None:
    """None if the table has no facts on it."""
    if len(row := _rows().get(name, [])) < len(COLUMNS):
        return None
    cells: dict[str, Any] = dict(zip(COLUMNS, row, strict=True))
    cells |= {each.name: int(cells[each.name]) for each in fields(InstanceType) if each.type is int}
    cells["efa_cards"] = tuple(map(int, cells["efa_cards"].split()))
    cells["markets"] = tuple(cells["markets"].split())
    return InstanceType(**cells)


def meant_instead(name: str) -> str | None:
    """The type that a misspelt name is nearest to. None if it exists, or may be a newer one."""
    if name in _rows() or _may_be_newer(name):
        return None
    family = name.partition(".")[0]
    among = [each for each in _rows() if each.startswith(f"{family}.")] or list(_rows())
    return get_close_matches(name[:70], among, n=1, cutoff=0)[0]


def architecture_by_name(name: str) -> Architecture:
    """AWS marks Graviton with a `g` after the generation, and NVIDIA's Grace with `-gb`."""
    return "arm64" if re.match(r"a1\.|[a-z]+[0-9]+(g|[a-z]*-(gb|vera))", name) else "amd64"


def has_gpus_by_name(name: str) -> bool:
    return bool(re.match(r"(?!g4ad\.)(p|gr?)[0-9]", name))


def _may_be_newer(name: str) -> bool:
    """With a size as AWS writes them, in a series that is new or of a current generation."""
    if not (new := _NAME.fullmatch(name)) or not new["generation"]:
        return False
    known = filter(None, map(_NAME.fullmatch, _rows()))
    series = [each for each in known if each["series"] == new["series"]]
    newest = max((int(each["generation"] or 0) for each in series), default=0)
    size = re.fullmatch(r"nano|micro|small|medium|([0-9]*x)?large|metal(-[0-9]+xl)?", new["size"])
    return bool(size) and int(new["generation"]) >= newest - 1


@cache
def _rows() -> dict[str, list[str]]:
    _, *rows = csv.reader(TABLE.read_text(encoding="utf-8").splitlines())
    return {row[0]: row for row in rows}


def control_plane_gib(name: str) -> int | None:
    """Its memory, if it is an x86-64 Nitro type of the m, r or c series with 4 GiB or more.

    The control plane's binaries are built for x86-64, and a member finds its volume by NVMe serial.
    """
    kind = look_up(name) if re.match("[mrc][0-9]", name) else None
    fits = kind and kind.architecture == "amd64" and kind.prefixes and kind.memory_mib >= 4096
    return kind.memory_mib // 1024 if kind and fits else None
