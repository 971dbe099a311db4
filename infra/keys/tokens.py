"""Which key signed a service-account token."""

import base64
import hashlib

import jwt
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from infra.keys.certificates import load_key


def key_id(private_pem: str) -> str:
    """What Kubernetes calls this key, in tokens and in its published keys."""
    public = load_key(private_pem).public_key()
    digest = hashlib.sha256(public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    return base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()


def signer_id(token: bytes) -> str | None:
    """The key id in a token's header, unverified. None for anything that is not a JWT."""
    try:
        return jwt.get_unverified_header(token.strip()).get("kid")
    except jwt.InvalidTokenError:
        return None
