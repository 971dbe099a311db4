"""The certificates that a host really serves, by a handshake, and the keys on its disk."""

import json
import socket
from contextlib import suppress
from typing import Any

from cryptography import x509

from agent.boot.certificates import read_certificate
from agent.boot.host import Host
from agent.boot.key_users import stale_units
from agent.boot.services import UNIT_DIRECTORY
from infra.client_tls import unverified
from infra.keys.certificates import common_name_of
from infra.keys.keyring import signer_of
from infra.plan.spec import SHARED_KEY_IDS_FILE, trust_file

HANDSHAKE_SECONDS = 3


def survey(host: Host) -> dict[str, Any]:
    listeners = [
        {"name": unit, "port": port, **_described(issued)} for unit, port, issued in served(host)
    ]
    files = [
        {"name": name, **_described(read_certificate(host, name))}
        for name in host.spec.certificates
    ]
    return {
        "served": listeners,
        "files": files,
        "trusted": _trusted(host),
        "stale": stale_units(host),
    }


def installed_units(host: Host) -> list[str]:
    """An idle member, or a host that is still booting, has only some of its spec's."""
    units = host.spec.units
    return [name for name in units if host.path(f"{UNIT_DIRECTORY}/{name}.service").exists()]


def served(host: Host) -> list[tuple[str, int, x509.Certificate | None]]:
    found = []
    for name in installed_units(host):
        unit = host.spec.units[name]
        address = unit.flags.get("bind-address", host.address)
        found += [(name, port, _handshake(address, port)) for port in unit.tls_ports]
    return found


def _handshake(address: str, port: int) -> x509.Certificate | None:
    # Nothing is verified, since an expired certificate must show too. Nothing is sent either.
    with (
        suppress(OSError),
        socket.create_connection((address, port), HANDSHAKE_SECONDS) as plain,
        unverified().wrap_socket(plain) as secured,
    ):
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")
    return None


def _described(issued: x509.Certificate | None) -> dict[str, str | None]:
    if issued is None:
        return dict.fromkeys(("subject", "authority", "key", "expires"))
    ca, key = signer_of(common_name_of(issued.issuer))
    expires = issued.not_valid_after_utc.isoformat()
    return {
        "subject": common_name_of(issued.subject),
        "authority": ca,
        "key": key,
        "expires": expires,
    }


def _trusted(host: Host) -> dict[str, list[list[str]]]:
    """By the name of each secret, the ids of its keys in each file that should hold them."""
    trusted: dict[str, list[list[str]]] = {}
    for name, cas in host.spec.trust.items():
        signers = []
        with suppress(FileNotFoundError, ValueError):
            bundle = x509.load_pem_x509_certificates(host.path(trust_file(name)).read_bytes())
            signers = [signer_of(common_name_of(each.subject)) for each in bundle]
        for ca in cas:
            ids = [key for secret, key in signers if secret == ca]
            trusted.setdefault(ca, []).append(ids)
    with suppress(FileNotFoundError):
        shared = json.loads(host.path(SHARED_KEY_IDS_FILE).read_bytes())
        trusted |= {secret: [ids] for secret, ids in shared.items()}
    return trusted
