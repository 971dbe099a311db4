"""A host's spec: all that it runs, as plain data. Programs write it, and the agent applies it.

It is stored in S3 and on etcd's data volumes, so every later agent must read this format.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from infra.errors import KubespokeError

FORMAT = 2
"""Format 1 has no `tls_ports` and no `issuer_port`."""

AGENT_DIRECTORY = "/opt/kubespoke/agent"
BINARY_DIRECTORY = "/usr/local/bin"
CONFIG_DIRECTORY = "/etc/kubespoke"
REFERENCES_FILE = f"{CONFIG_DIRECTORY}/references.json"
SPEC_FILE = f"{CONFIG_DIRECTORY}/spec.json"
INSTANCE_ID_FILE = f"{CONFIG_DIRECTORY}/instance-id"

BOOT_UNIT = "kubespoke-boot"
RENEWAL_UNIT = "kubespoke-renewal"
CHANNEL = "kubespoke-channel"
"""The name of the operator channel's unit, of its certificate and of its trust file."""
LOG_SHIPPER = "kubespoke-logs"
_OF_THE_INSTANCE = (CHANNEL, LOG_SHIPPER)

# The agent renders these from the cluster's keys, which no spec holds.
SERVICE_ACCOUNT_KEY_FILE = f"{CONFIG_DIRECTORY}/pki/service-account.key"
SERVICE_ACCOUNT_PUBLIC_KEYS_FILE = f"{CONFIG_DIRECTORY}/pki/service-account.pub"
ENCRYPTION_CONFIG_FILE = f"{CONFIG_DIRECTORY}/pki/encryption.json"
SHARED_KEY_IDS_FILE = f"{CONFIG_DIRECTORY}/pki/shared-key-ids.json"

ETCD_MOUNT = "/var/lib/etcd"
ETCD_DATA_DIRECTORY = f"{ETCD_MOUNT}/data"
ETCD_BOOTSTRAP_FILE = "/run/kubespoke/founding.env"


def certificate_file(name: str) -> str:
    return f"{CONFIG_DIRECTORY}/pki/{name}.crt"


def key_file(name: str) -> str:
    return f"{CONFIG_DIRECTORY}/pki/{name}.key"


def trust_file(name: str) -> str:
    return f"{CONFIG_DIRECTORY}/pki/trust-{name}.crt"


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """A certificate, whose key the host makes itself."""

    authority: str
    common_name: str
    client: bool = False
    server: bool = False
    """A server's certificate also names the host's own address and loopback."""
    names: list[str] = field(default_factory=list)
    """Further DNS names and addresses."""
    behind_balancer: bool = False
    groups: list[str] = field(default_factory=list)
    profile: str | None = None
    """With one, the issuer signs the certificate, and chooses its subject, usage and names."""


@dataclass(frozen=True, kw_only=True)
class Unit:
    """A systemd service."""

    description: str
    command: list[str]
    flags: dict[str, str] = field(default_factory=dict)
    address_flags: list[str] = field(default_factory=list)
    """Flags whose value is the host's own address."""
    environment: dict[str, str] = field(default_factory=dict)
    environment_file: str | None = None
    """Overrides `environment` while it exists."""
    after: list[str] = field(default_factory=list)
    tls_ports: list[int] = field(default_factory=list)
    """Where it serves one of the host's certificates."""
    mount: str | None = None
    log_directory: str | None = None
    stop_seconds: int = 90
    as_root: bool = False
    """Root's user id, with none of its capabilities."""
    reads_all: bool = False
    """With `as_root`, it may also read the files of the services' user."""
    privileged: bool = False
    """Root with all of its capabilities, and the whole filesystem."""

    def arguments(self, address: str) -> list[str]:
        flags = self.flags | dict.fromkeys(self.address_flags, address)
        return [*self.command, *(f"--{name}={value}" for name, value in flags.items())]


@dataclass(frozen=True, kw_only=True)
class Membership:
    store: str
    name: str
    peers: dict[str, str]
    """The peer URL of each planned member. It counts only when the etcd cluster bootstraps."""


@dataclass(frozen=True, kw_only=True)
class HostSpec:
    role: str
    """The package of `agent` that applies this spec."""
    agent: dict[str, str] = field(default_factory=dict)
    """The agent's archives: S3 key to SHA-256."""
    programs: dict[str, str] = field(default_factory=dict)
    """Name to S3 key."""
    secret_prefix: str
    trust: dict[str, list[str]]
    """Each trust file's CAs."""
    certificates: dict[str, Certificate] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    membership: Membership | None = None
    issuer_port: int | None = None
    """For hosts that run the issuer, or get certificates from it."""

    def channel(self) -> Self:
        """The operator channel and the log shipper: the instance's, and not any data volume's."""
        return replace(self._keeping(lambda name: name in _OF_THE_INSTANCE), programs={}, files={})

    def without_channel(self) -> Self:
        return self._keeping(lambda name: name not in _OF_THE_INSTANCE)

    def _keeping(self, wanted: Callable[[str], bool]) -> Self:
        return replace(
            self,
            trust={k: v for k, v in self.trust.items() if wanted(k)},
            certificates={k: v for k, v in self.certificates.items() if wanted(k)},
            units={k: v for k, v in self.units.items() if wanted(k)},
        )

    def data(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    def encode(self) -> bytes:
        return json.dumps(self.data(), indent=1, sort_keys=True).encode()

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.encode()).hexdigest()

    @property
    def key(self) -> str:
        return f"specs/{self.sha256}.json"

    @classmethod
    def decode(cls, content: bytes) -> Self:
        data = read_versioned(content, FORMAT, "a host spec", oldest=1)
        data["certificates"] = {k: Certificate(**v) for k, v in data["certificates"].items()}
        data["units"] = {k: Unit(**v) for k, v in data["units"].items()}
        data["membership"] = data["membership"] and Membership(**data["membership"])
        return cls(**data)


@dataclass(frozen=True, kw_only=True)
class References:
    """What user data holds: where the spec is, and the ids that only AWS could choose."""

    region: str
    bucket: str
    spec: str
    spec_sha256: str
    volume: str | None = None
    balancer: str | None = None
    oidc_host: str | None = None


def read_versioned(
    content: bytes | str, supported: int, what: str, *, oldest: int | None = None
) -> dict[str, Any]:
    """A stored JSON document without its `format`, which must be one that we know."""
    if not isinstance(data := json.loads(content), dict):
        raise ValueError(f"{what} is no JSON object")
    if (found := data.pop("format", None)) not in range(oldest or supported, supported + 1):
        raise KubespokeError(
            f"{what} has format {found}, and this kubespoke reads format {supported}; "
            "use the kubespoke that wrote it, or a later one"
        )
    return data
