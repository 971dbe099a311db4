"""Certificate revocation lists."""

from collections.abc import Mapping
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from infra.keys.certificates import KeyPair, load_key

Revocations = Mapping[int, datetime]
"""When each serial number was revoked."""


def sign_list(authority: KeyPair, revocations: Revocations) -> str:
    certificate = x509.load_pem_x509_certificate(authority.certificate.encode())
    key = load_key(authority.key)
    entries = [
        x509.RevokedCertificateBuilder().serial_number(serial).revocation_date(when).build()
        for serial, when in sorted(revocations.items())
    ]
    number = int(datetime.now(UTC).timestamp() * 1_000_000)
    signed = (
        x509.CertificateRevocationListBuilder(revoked_certificates=entries)
        .issuer_name(certificate.subject)
        # A list that has expired, or that a fast clock dated ahead, locks everyone out.
        .last_update(certificate.not_valid_before_utc)
        .next_update(certificate.not_valid_after_utc)
        .add_extension(x509.CRLNumber(number), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False
        )
        .sign(key, hashes.SHA256())
    )
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def read_list(authority: KeyPair, pem: str) -> Revocations:
    """What a list revokes of this authority's certificates."""
    if not pem:
        return {}
    signed = x509.load_pem_x509_crl(pem.encode())
    if not signed.is_signature_valid(load_key(authority.key).public_key()):
        return {}
    return {entry.serial_number: entry.revocation_date_utc for entry in signed}
