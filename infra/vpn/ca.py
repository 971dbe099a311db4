"""The VPN's CA: the endpoint's certificate, people's certificates, and the CRL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from infra.aws.ec2 import listed
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import KeyPair, issue, load_key
from infra.keys.keyring import Keyring, MissingKeyError
from infra.keys.names import VPN_CA
from infra.plan.company import CompanyRules
from infra.plan.names import HubNames
from infra.vpn.endpoint import Endpoint
from infra.vpn.record import MAX_CERTIFICATES, Certificate, Record

if TYPE_CHECKING:
    from mypy_boto3_acm import ACMClient

_ATTEMPTS = 20

Revocations = Mapping[int, datetime]
"""When each serial number was revoked."""


@dataclass(frozen=True, kw_only=True)
class VpnCa:
    names: HubNames
    keyring: Keyring
    record: Record
    acm: ACMClient

    def exists(self) -> bool:
        try:
            return bool(self.keyring.keys(VPN_CA))
        except MissingKeyError:
            return False

    def prepare(self, rules: CompanyRules) -> str:
        """The ARN of the endpoint's certificate. Running it again changes nothing."""
        tags = {**rules.tags, **self.names.tags("vpn")}
        if not self.exists():
            # Only ever before the CA: an empty record beside an old CA would revoke no one.
            self.record.create(tags)
            self.keyring.create_if_missing(VPN_CA, tags, rules.kms_key)
        self.record.read()  # without it, stop before an endpoint is replaced
        for arn in self.server_certificates():
            pem = self.acm.get_certificate(CertificateArn=arn)["Certificate"]
            if _parse(pem).issuer == _parse(self._ca.certificate).subject:
                if rules.tags:
                    self.acm.add_tags_to_certificate(CertificateArn=arn, Tags=listed(rules.tags))
                return arn
        name = self.names.vpn_server
        server = issue(self._ca, name, lifetime=self._time_left, serves=[name], rsa_key=True)
        return self.acm.import_certificate(
            Certificate=server.certificate.encode(),
            PrivateKey=server.key.encode(),
            CertificateChain=self._ca.certificate.encode(),
            Tags=listed(tags),
        )["CertificateArn"]

    def server_certificates(self) -> list[str]:
        """Their ARNs, newest first. There is one for each CA that the hub has had."""
        found = [
            (summary["NotBefore"], summary["CertificateArn"])
            for page in self.acm.get_paginator("list_certificates").paginate()
            for summary in page["CertificateSummaryList"]
            if summary.get("DomainName") == self.names.vpn_server
        ]
        return [arn for _, arn in sorted(found, reverse=True)]

    def issue(self, name: str, lifetime: timedelta) -> tuple[KeyPair, Certificate]:
        """Recorded before anyone has it, so that there is none that cannot be revoked."""
        if lifetime > (left := self._time_left):
            raise BadInputError(
                f"the VPN's CA expires in {left.days} days; ask for no more with --days"
            )
        pair = issue(self._ca, name, lifetime=lifetime, client=True, rsa_key=True)
        signed = _parse(pair.certificate)
        entry = Certificate(
            name=name,
            serial=f"{signed.serial_number:x}",
            issued=signed.not_valid_after_utc - lifetime,
            expires=signed.not_valid_after_utc,
        )
        self.record.add(entry)
        return pair, entry

    def enforced(self, endpoint: Endpoint) -> Revocations:
        return _read_crl(self._ca, endpoint.revocation_list())

    def enforce(self, endpoint: Endpoint) -> None:
        """Makes the endpoint refuse all that the record has revoked."""
        imported: Revocations = {}
        # An import has no condition, so ours may land on another operator's newer one. The
        # record, read again afterwards, shows that.
        for _ in range(_ATTEMPTS):
            revoked = {
                int(certificate.serial, 16): certificate.revoked
                for certificate in self.record.read()
                if certificate.revoked and certificate.state != "expired"
            }
            if revoked.keys() <= imported.keys():
                return
            if revoked.keys() <= (live := self.enforced(endpoint)).keys():
                return
            # What the endpoint already refuses stays, even if the record was rolled back.
            both = {**live, **revoked}
            imported = both if len(both) <= MAX_CERTIFICATES else revoked
            endpoint.import_revocation_list(_sign_crl(self._ca, imported))
        raise KubespokeError("others keep changing the VPN's revocation list; try again")

    @property
    def _ca(self) -> KeyPair:
        return self.keyring.ca(VPN_CA)

    @property
    def _time_left(self) -> timedelta:
        return _parse(self._ca.certificate).not_valid_after_utc - datetime.now(UTC)


def _parse(pem: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode())


def _sign_crl(ca: KeyPair, revocations: Revocations) -> str:
    certificate = _parse(ca.certificate)
    key = load_key(ca.key)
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


def _read_crl(ca: KeyPair, pem: str) -> Revocations:
    """What a list revokes of this CA's certificates."""
    if not pem:
        return {}
    signed = x509.load_pem_x509_crl(pem.encode())
    if not signed.is_signature_valid(load_key(ca.key).public_key()):
        return {}
    return {entry.serial_number: entry.revocation_date_utc for entry in signed}
