"""A shared filesystem, in each spelling that AWS's pages use."""

import re
from dataclasses import dataclass

from infra.fleet.values import DNS_LABEL, text

_HOST = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_ID = r"(?P<id>fs-[0-9a-f]{8}([0-9a-f]{9})?)"
_PATH = r"(?P<path>(/[A-Za-z0-9_][A-Za-z0-9._-]*)*)/?"
_IN_AWS = r"(?P<region>[a-z0-9-]+)\.amazonaws\.com"

# The zone before an EFS name picks a mount target, and a node always takes its own zone's.
_EFS = re.compile(rf"({DNS_LABEL}\.(?=fs-.*\.efs\.))?{_ID}(\.efs\.{_IN_AWS})?(:(?=/){_PATH})?")
_LUSTRE = re.compile(rf"(?P<host>{_ID}\.fsx\.{_IN_AWS}|{_HOST})@tcp0?:(?=/\w){_PATH}")
_NFS = re.compile(rf"(?P<host>{_HOST}):(?=/){_PATH}")


@dataclass(frozen=True, kw_only=True)
class Filesystem:
    kind: str
    """`efs`, `lustre` or `nfs`."""
    host: str | None
    """None for EFS."""
    path: str
    id: str | None = None
    """Of EFS, and of FSx if its DNS name was given."""
    region: str | None = None

    def source(self, region: str) -> str:
        """As `mount` takes it."""
        host = self.host or f"{self.id}.efs.{region}.amazonaws.com"
        return f"{host}{'@tcp' if self.kind == 'lustre' else ''}:{self.path}"


def parse_filesystem(typed: str) -> Filesystem:
    for kind, pattern in (("efs", _EFS), ("lustre", _LUSTRE), ("nfs", _NFS)):
        if found := pattern.fullmatch(typed):
            parts = found.groupdict()
            return Filesystem(
                kind=kind,
                host=parts.get("host"),
                path=parts["path"] or "/",
                id=parts.get("id"),
                region=parts.get("region"),
            )
    if "fsap-" in typed:
        raise ValueError(
            "names an EFS access point, which needs AWS's mount helper; "
            "write the filesystem's id and the directory, as in fs-0123456789abcdef0:/data"
        )
    raise ValueError(
        "is not a filesystem; write EFS's id, as in fs-0123456789abcdef0:/data, "
        "FSx for Lustre's DNS@tcp:/NAME, or NFS's HOST:/PATH"
    )


def filesystem(value: object) -> str:
    parse_filesystem(typed := text(value))
    return typed
