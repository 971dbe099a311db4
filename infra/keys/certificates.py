"""CAs and certificates that follow RFC 5280, as strict TLS clients demand."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_LIFETIME = timedelta(days=3650)
# A certificate is valid at once, even on a host whose clock is a little behind.
_CLOCK_SKEW = timedelta(minutes=5)
MAX_COMMON_NAME = 64
_KUBERNETES_UID = x509.ObjectIdentifier("1.3.6.1.4.1.57683.2")

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
PublicKey = ec.EllipticCurvePublicKey | rsa.RSAPublicKey


@dataclass(frozen=True, kw_only=True, repr=False)
class KeyPair:
    """A certificate and its private key, in PEM."""

    certificate: str
    key: str


def new_key(*, rsa_key: bool = False) -> PrivateKey:
    if rsa_key:
        return rsa.generate_private_key(65537, 2048)
    return ec.generate_private_key(ec.SECP256R1())


def create_ca(name: str, *, rsa_key: bool = False, bridgeable: bool = False) -> KeyPair:
    key = new_key(rsa_key=rsa_key)
    subject = _subject(name)
    builder = (
        _builder(subject, subject, key.public_key(), key, CA_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=int(bridgeable)), critical=True)
        .add_extension(_key_usage(ca=True), critical=True)
    )
    return KeyPair(certificate=_sign(builder, key), key=key_pem(key))


def bridge(ca: KeyPair, successor: KeyPair) -> str:
    """The successor, cross-signed by `ca`, so that clients of the old CA accept its certificates.

    Empty if the CA may sign no other.
    """
    old, new = (x509.load_pem_x509_certificate(p.certificate.encode()) for p in (ca, successor))
    if not old.extensions.get_extension_for_class(x509.BasicConstraints).value.path_length:
        return ""
    signer, key = load_key(ca.key), load_key(successor.key).public_key()
    builder = (
        _builder(new.subject, old.subject, key, signer, CA_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(ca=True), critical=True)
    )
    return _sign(builder, signer)


def issue(
    ca: KeyPair,
    common_name: str,
    *,
    lifetime: timedelta,
    groups: Sequence[str] = (),
    client: bool = False,
    serves: Sequence[str] = (),
    rsa_key: bool = False,
) -> KeyPair:
    """A new key with its certificate. `serves` lists the DNS names and addresses of a server."""
    key = new_key(rsa_key=rsa_key)
    certificate = certify(
        ca,
        key.public_key(),
        common_name,
        lifetime=lifetime,
        groups=groups,
        client=client,
        serves=serves,
    )
    return KeyPair(certificate=certificate, key=key_pem(key))


def certify(
    ca: KeyPair,
    key: PublicKey,
    common_name: str,
    *,
    lifetime: timedelta,
    groups: Sequence[str] = (),
    uid: str = "",
    client: bool = False,
    serves: Sequence[str] = (),
) -> str:
    """A certificate for a key whose private half may be someone else's."""
    signer = load_key(ca.key)
    issuer = x509.load_pem_x509_certificate(ca.certificate.encode()).subject
    usages = [ExtendedKeyUsageOID.SERVER_AUTH] if serves else []
    usages += [ExtendedKeyUsageOID.CLIENT_AUTH] if client else []
    key_usage = _key_usage(enciphers=isinstance(key, rsa.RSAPublicKey))
    builder = (
        _builder(_subject(common_name, groups, uid), issuer, key, signer, lifetime)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
    )
    if serves:
        names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(serves)))
        builder = builder.add_extension(names, critical=False)
    return _sign(builder, signer)


def certificate_request(key: PrivateKey) -> str:
    """It shows that we hold the key. Whoever signs it chooses the subject."""
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM).decode()


def load_key(pem: str) -> PrivateKey:
    key = serialization.load_pem_private_key(pem.encode(), password=None)
    if not isinstance(key, PrivateKey):
        raise TypeError(f"expected an EC or RSA key, not {type(key).__name__}")
    return key


def key_pem(key: PrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def public_key_pem(private_pem: str) -> str:
    public = load_key(private_pem).public_key()
    return public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def common_name_of(name: x509.Name) -> str:
    return "".join(str(part.value) for part in name.get_attributes_for_oid(NameOID.COMMON_NAME))


def _subject(common_name: str, groups: Sequence[str] = (), uid: str = "") -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    name = x509.NameAttribute(NameOID.COMMON_NAME, common_name[:MAX_COMMON_NAME])
    uids = [x509.NameAttribute(_KUBERNETES_UID, uid)] if uid else []
    return x509.Name([*organizations, *uids, name])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_usage(*, ca: bool = False, enciphers: bool = False) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=ca,
        crl_sign=ca,
        content_commitment=False,
        key_encipherment=enciphers,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _builder(
    subject: x509.Name, issuer: x509.Name, key: PublicKey, signer: PrivateKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(signer_id, critical=False)
    )


def _sign(builder: x509.CertificateBuilder, signer: PrivateKey) -> str:
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
