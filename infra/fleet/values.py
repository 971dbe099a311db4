"""The kinds of value in a fleet file, each read from the text that was typed.

A refusal is worded to follow the value: "<value> is not ...; <fix>".
"""

import re
from collections.abc import Callable
from ipaddress import IPv4Interface, IPv4Network
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from infra.durations import is_between
from infra.plan.addresses import PRIVATE_FAMILIES, ZONE_LETTERS
from infra.plan.api_flags import why_refused
from infra.release.upstream import ETCD_VERSION

OLDEST_KUBERNETES_MINOR = 32
NO_VALUE = "has no value; write one after the colon"
DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_REGION = r"[a-z]{2,4}(-[a-z]+)+-[0-9]+"
_NAME_LENGTH = 32
_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_DOWNLOAD_MIRROR = (
    rf"(https?)://({_LABEL}(?:\.{_LABEL})*)(:(?P<port>[0-9]{{1,5}}))?(/[A-Za-z0-9._~-]+)*"
)
_OLDEST_ETCD_PATCH = 16
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_Mapping = TypeVar("_Mapping")
MayBeBlank = Annotated[_Mapping, BeforeValidator(lambda value: {} if value is None else value)]
"""A key whose entries are all commented out has no value in YAML."""


def text(value: object) -> str:
    if value is None:
        raise ValueError(NO_VALUE)
    if isinstance(value, dict | list):
        raise ValueError("is not a single value; write one, without brackets or dashes")
    return str(value)


def _word(value: object) -> str:
    return text(value).strip().lower()


def like(pattern: str, refusal: str) -> Callable[[object], str]:
    """Reads text in the letter case that was typed."""

    def read(value: object) -> str:
        if not re.fullmatch(pattern, typed := text(value)):
            raise ValueError(refusal)
        return typed

    return read


def such_as(pattern: str, kind: str, example: str) -> Callable[[object], str]:
    return like(pattern, f"is not {kind}; write one such as {example}")


def _in_any_case(pattern: str, kind: str, example: str) -> PlainValidator:
    read = such_as(pattern, kind, example)
    return PlainValidator(lambda value: read(_word(value)))


def choice(literal: Any) -> BeforeValidator:
    def read(value: object) -> str:
        if (word := _word(value).replace("_", "-")) not in get_args(literal):
            raise ValueError(f"is not a choice; write {' or '.join(get_args(literal))}")
        return word

    return BeforeValidator(read)


def number(low: int, high: int) -> PlainValidator:
    def read(value: object) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,12}(_[0-9]{3}){0,3}", word := _word(value)):
            raise ValueError(f"is not a plain whole number; write {low} to {high}, in digits alone")
        if not low <= int(word) <= high:
            raise ValueError(f"is out of range; write {low} to {high}")
        return int(word)

    return PlainValidator(read, json_schema_input_type=Annotated[int, Field(ge=low, le=high)])


def duration(least: str, most: str) -> PlainValidator:
    """It stays text, which `seconds_of` reads."""

    def read(value: object) -> str:
        if not is_between(word := _word(value), least, most):
            raise ValueError(f"is not a time from {least} to {most}; write one such as 10m or 2h")
        return word

    return PlainValidator(read, json_schema_input_type=Annotated[str, Field(title="a time")])


def network(largest: int, smallest: int, why: str) -> PlainValidator:
    def read(value: object) -> IPv4Network:
        word = _word(value)
        try:
            address, _ = word.split("/")
            cidr = IPv4Interface(word).network
        except ValueError:
            raise ValueError(
                "is not an IPv4 CIDR; write an address and a prefix length, such as 10.64.0.0/16"
            ) from None
        if address != str(cidr.network_address):
            raise ValueError(f"has host bits set; the CIDR around it is {cidr}")
        if not largest <= cidr.prefixlen <= smallest:
            size = "large" if cidr.prefixlen < largest else "small"
            raise ValueError(f"is too {size}, as {why}; use /{largest} to /{smallest}")
        if not any(cidr.subnet_of(family) for family in PRIVATE_FAMILIES):
            families = ", ".join(map(str, PRIVATE_FAMILIES))
            raise ValueError(f"is not a private CIDR; stay inside one of {families}")
        return cidr

    sizes = Field(title=f"/{largest} to /{smallest}")
    return PlainValidator(read, json_schema_input_type=Annotated[str, sizes])


def as_name(text: str) -> str:
    """The nearest name that Pulumi takes for a stack and AWS for part of any resource's name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:_NAME_LENGTH].rstrip("-")


def name(value: object) -> str:
    typed = text(value)
    if not typed or typed != as_name(typed):
        raise ValueError(
            f"is not a name of up to {_NAME_LENGTH} lower-case letters, digits and single hyphens; "
            f"write one such as {as_name(typed) or 'research'}"
        )
    return typed


def flag_name(text: str) -> str:
    return _word(text).lstrip("-").replace("_", "-")


def _extra_flag(text: str) -> str:
    if not re.fullmatch("[a-z][a-z0-9]*(-[a-z0-9]+)*", flag := flag_name(text)):
        raise ValueError("is not a flag's name; write `name: value`, such as `event-ttl: 2h`")
    if reason := why_refused(flag):
        raise ValueError(reason)
    return flag


def _flag_value(value: object) -> str:
    if not (line := text(value)).isprintable():
        raise ValueError("holds a line break or control character; write it as one plain line")
    return line


def switch(value: object) -> bool:
    if (word := _word(value)) not in _SWITCH:
        raise ValueError("is not a choice; write true or false")
    return _SWITCH[word]


def _version(value: object) -> str:
    found = re.fullmatch(r"v?(1\.([1-9][0-9]{0,2})\.(0|[1-9][0-9]{0,2}))", _word(value))
    if not found:
        raise ValueError("is not a full Kubernetes version; write all three parts, as in 1.34.3")
    if int(found[2]) < OLDEST_KUBERNETES_MINOR:
        raise ValueError(f"is too old; use 1.{OLDEST_KUBERNETES_MINOR}.0 or later")
    return found[1]


def _download_mirror(value: object) -> str:
    found = re.fullmatch(_DOWNLOAD_MIRROR, text(value).strip().rstrip("/"))
    if not found or int(found["port"] or 0) > 65535:
        raise ValueError(
            "is not a mirror's address; write one such as https://mirror.example.com/files, "
            "with no password or query"
        )
    if found[1] == "http" and found[2] not in ("localhost", "127.0.0.1"):
        raise ValueError("is plain HTTP, which lets a file and its checksum be changed; use https")
    return found[0]


def _etcd_version(value: object) -> str:
    found = re.fullmatch(r"v?(3\.([56])\.(0|[1-9][0-9]{0,2}))", text(value).strip())
    if not found or (found[2] == "5" and int(found[3]) < _OLDEST_ETCD_PATCH):
        raise ValueError(
            f"is not a full version of etcd from 3.5.{_OLDEST_ETCD_PATCH} to the last of 3.6; "
            f"write one such as {ETCD_VERSION}"
        )
    return found[1]


def _odd(members: int) -> int:
    if members % 2 == 0:
        raise ValueError(
            f"is even, and survives no more failures than {members - 1}; "
            f"use {members - 1} or {members + 1}"
        )
    return members


def _known_domain(region: str) -> str:
    """Hosts and issuers are named under amazonaws.com."""
    if region.startswith(("cn-", "eusc-")) or "-iso" in region:
        raise ValueError("has a domain of its own; use a commercial or a GovCloud region")
    return region


def _zone(value: object) -> str:
    if re.fullmatch("[a-z]+[0-9]-az[0-9]+", zone := _word(value)):
        raise ValueError(
            "is a zone's id; write its name in your account, such as us-east-1a, which "
            f"`aws ec2 describe-availability-zones --zone-ids {zone}` gives"
        )
    such_as(f"{_REGION}[a-z]", "a zone's name", "us-east-1a")(zone)
    if zone[-1] not in ZONE_LETTERS:
        raise ValueError(f"has no slot in the address plan; use zones a to {ZONE_LETTERS[-1]}")
    return zone


_Binaries = Literal["upstream", "packaged"]
_Timers = Literal["safe", "fast"]
_Nat = Literal["single", "per-zone"]

Binaries = Annotated[_Binaries, choice(_Binaries)]
Timers = Annotated[_Timers, choice(_Timers)]
Nat = Annotated[_Nat, choice(_Nat)]
Name = Annotated[str, PlainValidator(name)]
Switch = Annotated[bool, PlainValidator(switch, json_schema_input_type=bool)]
Version = Annotated[str, PlainValidator(_version)]
DownloadMirror = Annotated[str, PlainValidator(_download_mirror)]
EtcdVersion = Annotated[str, PlainValidator(_etcd_version)]
Members = Annotated[int, number(1, 7), AfterValidator(_odd)]
FlagName = Annotated[str, PlainValidator(_extra_flag)]
FlagValue = Annotated[str, PlainValidator(_flag_value)]
Region = Annotated[
    str, _in_any_case(_REGION, "a region", "us-east-1"), AfterValidator(_known_domain)
]
Zone = Annotated[str, PlainValidator(_zone)]
Image = Annotated[
    str, _in_any_case("ami-[0-9a-f]{8}([0-9a-f]{9})?", "an AMI id", "ami-0123456789abcdef0")
]
InstanceType = Annotated[
    str, _in_any_case(r"[a-z][a-z0-9-]+\.[a-z0-9-]+", "an instance type", "m7i.xlarge")
]
