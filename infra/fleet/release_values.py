"""The values that say what a cluster downloads, and from where."""

import re
from typing import Annotated

from pydantic import PlainValidator

from infra.fleet.values import text
from infra.release.upstream import ETCD_VERSION

_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_MIRROR = rf"(https?)://({_LABEL}(?:\.{_LABEL})*)(:(?P<port>[0-9]{{1,5}}))?(/[A-Za-z0-9._~-]+)*"
_OLDEST_ETCD_PATCH = 16


def _mirror(value: object) -> str:
    found = re.fullmatch(_MIRROR, text(value).strip().rstrip("/"))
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


DownloadMirror = Annotated[str, PlainValidator(_mirror)]
EtcdVersion = Annotated[str, PlainValidator(_etcd_version)]
