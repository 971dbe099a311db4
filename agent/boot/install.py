"""A spec's programs, files and certificates, put on the host's disk."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from agent.boot.host import Host
from infra.files import replacing
from infra.keys.certificates import issue
from infra.plan.spec import PROGRAM_DIRECTORY, Certificate, certificate_file, key_file, trust_file
from infra.release.bucket import bundle_key

LEAF_LIFETIME = timedelta(days=365)
PRIVATE = 0o640
"""For root, and for the services through the directory's group."""


def install(host: Host) -> None:
    for name, key in host.spec.programs.items():
        _install_program(host, name, key)
    for path, text in host.spec.files.items():
        host.write(path, text, 0o755 if text.startswith("#!") else 0o644)
    for name, authorities in host.spec.trust.items():
        if not host.path(trust_file(name)).exists():
            bundles = (host.bucket.read(bundle_key(each)).decode() for each in authorities)
            host.write(trust_file(name), "".join(bundles))
    for name, certificate in host.spec.certificates.items():
        if _is_due(host.path(certificate_file(name))):
            _install_leaf(host, name, certificate)


def _install_program(host: Host, name: str, key: str) -> None:
    program = host.path(f"/opt/kubespoke/{key}")
    if not program.exists():
        with replacing(program, 0o755) as draft:
            host.bucket.download(key, draft)
    link = host.path(f"{PROGRAM_DIRECTORY}/{name}")
    if link.resolve() != program:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(program)


def _is_due(certificate: Path) -> bool:
    if not certificate.exists():
        return True
    expiry = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
    return expiry - datetime.now(UTC) < LEAF_LIFETIME / 3


def _install_leaf(host: Host, name: str, certificate: Certificate) -> None:
    serves = [host.address, "127.0.0.1", "localhost"] if certificate.server else []
    if certificate.behind_balancer and host.references.balancer:
        serves.append(host.references.balancer)
    # The authority's key stays in memory, and is gone when the agent ends.
    leaf = issue(
        host.keyring.authority(certificate.authority),
        certificate.common_name,
        lifetime=LEAF_LIFETIME,
        client=certificate.client,
        serves=[*serves, *certificate.names],
    )
    # The certificate goes last: if we stop in between, it is still due at the next run.
    host.write(key_file(name), leaf.key, PRIVATE)
    host.write(certificate_file(name), leaf.certificate)
