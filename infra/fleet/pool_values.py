"""The values that describe a pool's nodes, in the letter case that was typed."""

import re
from typing import Annotated

from pydantic import AfterValidator, PlainValidator

from infra.fleet.values import DNS_LABEL, like

_HOST = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_HOST}/)?{_WORD}"
_PATH = r"(/[A-Za-z0-9_][A-Za-z0-9._-]*)+"
_REGISTRY = rf"(?=[^/]*[.:]){_HOST}(:[0-9]{{1,5}})?"
_REPOSITORY = r"(/[a-z0-9]+([._-]+[a-z0-9]+)*)+"
_TAG, _DIGEST = r":[A-Za-z0-9_][A-Za-z0-9._-]{0,127}", r"@sha256:[0-9a-f]{64}"

EFS = r"fs-[0-9a-f]{8}([0-9a-f]{9})?"
_SET_FOR_YOU = ("node.kubernetes.io/instance-type", "nvidia.com/gpu.present")


def _own_label(key: str) -> str:
    """A kubelet that is given one of Kubernetes' own labels does not start."""
    domain = f".{key.rpartition('/')[0]}"
    if key in _SET_FOR_YOU or domain == ".kubespoke.io":
        raise ValueError("is a label that kubespoke sets; remove it")
    allowed = domain.endswith((".node.kubernetes.io", ".kubelet.kubernetes.io"))
    if domain.endswith((".kubernetes.io", ".k8s.io")) and not allowed:
        raise ValueError("is not a label that a node may give itself; use a prefix of your own")
    return key


def _distinct(taints: tuple[str, ...]) -> tuple[str, ...]:
    """The API refuses such a Node, so it would never join."""
    if len({re.sub("=.*:", ":", taint) for taint in taints}) < len(taints):
        raise ValueError("has two taints with the same key and effect; keep one")
    return taints


_label_key = like(_KEY, "is not a label's key; write one such as team or example.com/team")
_label_value = like(
    f"({_WORD})?",
    "is not a label's value; use up to 63 letters, digits, `-`, `_` and `.`, "
    "with a letter or digit at each end",
)
_taint = like(
    f"{_KEY}(=({_WORD})?)?:(NoSchedule|PreferNoSchedule|NoExecute)",
    "is not a taint; write KEY=VALUE:EFFECT or KEY:EFFECT, where the effect is NoSchedule, "
    "PreferNoSchedule or NoExecute",
)
_container_image = like(
    f"{_REGISTRY}{_REPOSITORY}({_TAG}|({_TAG})?{_DIGEST})",
    "is not an image's full name; give its registry and its tag or digest, "
    "as in docker.io/library/busybox:1.37.0",
)
_mount_point = like(f"/mnt{_PATH}", "is not a directory under /mnt; write one such as /mnt/data")
_filesystem = like(
    f"{EFS}|{_HOST}:({_PATH}|/)",
    "is not a filesystem; write an EFS id such as fs-0123456789abcdef0, or NFS's HOST:/PATH",
)
_reservation = like(
    "cr-[0-9a-f]{17}", "is not a capacity reservation's id; write one such as cr-0123456789abcdef0"
)
_mirror = like(
    f"https?://{_HOST}(:[0-9]{{1,5}})?",
    "is not a registry's address; write one such as https://mirror.example.com, with no path",
)

LabelKey = Annotated[str, PlainValidator(_label_key), AfterValidator(_own_label)]
LabelValue = Annotated[str, PlainValidator(_label_value)]
Taints = Annotated[tuple[Annotated[str, PlainValidator(_taint)], ...], AfterValidator(_distinct)]
ContainerImage = Annotated[str, PlainValidator(_container_image)]
MountPoint = Annotated[str, PlainValidator(_mount_point)]
Filesystem = Annotated[str, PlainValidator(_filesystem)]
Reservation = Annotated[str, PlainValidator(_reservation)]
Mirror = Annotated[str, PlainValidator(_mirror)]
