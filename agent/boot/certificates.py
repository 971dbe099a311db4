"""A host's own certificates: when each is due, and where a new one comes from."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from cryptography import x509

from agent.boot.host import Host
from agent.boot.joining import fetch_certificates
from infra.keys.certificates import KeyPair, issue, load_key
from infra.plan.spec import Certificate, certificate_file, key_file

LIFETIME = timedelta(days=365)
PRIVATE = 0o640
"""For root, and for the services through the directory's group."""


def read_certificate(host: Host, name: str) -> x509.Certificate | None:
    """None if it is missing or damaged, or if a crash has left it with its successor's key."""
    try:
        issued = x509.load_pem_x509_certificate(host.path(certificate_file(name)).read_bytes())
        key = load_key(host.path(key_file(name)).read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return issued if issued.public_key() == key.public_key() else None


def is_due(issued: x509.Certificate | None, certificate: Certificate) -> bool:
    if issued is None:
        return True
    # The serial number is random, so hosts that launched together do not renew together.
    share = issued.serial_number % 10_000 / 10_000
    least, spread = (10, 5) if certificate.profile else (120, 30)
    return issued.not_valid_after_utc - datetime.now(UTC) < timedelta(days=least + share * spread)


def due_certificates(host: Host) -> dict[str, Certificate]:
    every = host.spec.certificates
    return {
        name: each for name, each in every.items() if is_due(read_certificate(host, name), each)
    }


def unusable_certificates(host: Host) -> dict[str, Certificate]:
    """What a boot must replace. One that is merely due must not make it wait for its signer."""
    soon = datetime.now(UTC) + timedelta(days=1)
    return {
        name: certificate
        for name, certificate in host.spec.certificates.items()
        if (issued := read_certificate(host, name)) is None or issued.not_valid_after_utc < soon
    }


def certificate_files(host: Host, certificates: Mapping[str, Certificate]) -> dict[str, str]:
    """The content of each file of new certificates."""
    files: dict[str, str] = {}
    for name, pair in _new_pairs(host, certificates):
        files |= {key_file(name): pair.key, certificate_file(name): pair.certificate}
    return files


def write_keys(host: Host, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        host.write(path, text, 0o644 if path.endswith((".crt", ".pub")) else PRIVATE)


def install_certificates(host: Host, certificates: Mapping[str, Certificate]) -> None:
    write_keys(host, certificate_files(host, certificates))


def _new_pairs(
    host: Host, certificates: Mapping[str, Certificate]
) -> Iterator[tuple[str, KeyPair]]:
    for name, certificate in certificates.items():
        if not certificate.profile:
            yield name, _sign(host, certificate)
    if profiles := {name: each.profile for name, each in certificates.items() if each.profile}:
        yield from fetch_certificates(host, profiles).items()


def _sign(host: Host, certificate: Certificate) -> KeyPair:
    serves = [host.address, "127.0.0.1", "localhost"] if certificate.server else []
    if certificate.behind_balancer and host.references.balancer:
        serves.append(host.references.balancer)
    # The CA's key stays in memory, and is gone when the agent ends.
    pair = issue(
        host.keyring.ca(certificate.authority),
        certificate.common_name,
        lifetime=LIFETIME,
        groups=certificate.groups,
        client=certificate.client,
        serves=[*serves, *certificate.names],
    )
    if not certificate.behind_balancer:
        return pair
    # Running pods and people's kubeconfigs keep the bundle that they started with.
    chain = pair.certificate + host.keyring.bridge(certificate.authority)
    return KeyPair(certificate=chain, key=pair.key)
