"""The checks of a request that need no call to STS, and the error with which any check refuses."""

import json
import re
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from infra.keys.certificates import PublicKey
from infra.keys.joining import Claim, split_requests
from infra.keys.proof import FORMAT, Proof, digest

MAX_SKEW = timedelta(minutes=5)
MAX_REQUESTS = 8

# Matched whole, so that STS cannot find other signed headers in it than we do.
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[\w-]{1,128})/\d{8}/[a-z0-9-]{1,32}/sts/aws4_request, "
    r"SignedHeaders=(?P<signed>[a-z0-9;-]{1,512}), Signature=[0-9a-f]{64}",
    re.ASCII,
)
_FIELDS = {
    "certificate_request": r"[ -~\r\n]+",
    "request_sha256": r"[0-9a-f]{64}",
    "cluster": r"[!-~]{1,256}",
    "date": r"[0-9]{8}T[0-9]{6}Z",
    "session_token": r"[!-~]*",
    "authorization": r"[ -~]+",
}


class RefusalError(Exception):
    """Why a caller gets no certificate. `reason` is for code, and `message` names the fix."""

    def __init__(self, status: int, reason: str, message: str, *, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


def parse(body: bytes) -> Proof:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        raise malformed("the body is not JSON") from None
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
        raise malformed(f"the body is not an object of format {FORMAT}")
    if fields.keys() != _FIELDS.keys():
        raise malformed(f"the body must have just the fields format, {', '.join(_FIELDS)}")
    for name, pattern in _FIELDS.items():
        if not isinstance(fields[name], str) or not re.fullmatch(pattern, fields[name]):
            raise malformed(f"{name} is not well formed")
    return Proof(**fields)


def access_key(proof: Proof) -> str:
    """The id that the caller claims to have signed with."""
    return _authorization(proof)["key"]


def check_binding(proof: Proof, cluster: str, fix: str) -> None:
    """If STS then accepts the signature, it was made just now, for this request and cluster."""
    signed = _authorization(proof)["signed"].split(";")
    if unsigned := sorted({"host", *proof.headers()}.difference(signed)):
        message = f"the signature does not cover {', '.join(unsigned)}; sign every header"
        raise RefusalError(401, "unsigned-header", message)
    if proof.cluster != cluster:
        message = f"the request was signed for {proof.cluster}, and this is {cluster}; {fix}"
        raise RefusalError(401, "other-cluster", message)
    if proof.request_sha256 != digest(proof.certificate_request):
        message = "the signature is for another certificate request; sign the one that you send"
        raise RefusalError(401, "swapped", message)
    _check_date(proof.date)


def requested_key(proof: Proof) -> PublicKey:
    """The key is all that counts: the subject and extensions that it asks for are never read."""
    return key_of(proof.certificate_request)


def key_of(certificate_request: str) -> PublicKey:
    try:
        request = x509.load_pem_x509_csr(certificate_request.encode())
        key = _sound(request.public_key())
        held = request.is_signature_valid
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise malformed("certificate_request is not a PKCS #10 request in PEM") from None
    if not held:
        raise malformed("certificate_request is not signed by its own key")
    return key


def claims(proof: Proof) -> tuple[list[str], list[Claim]]:
    """A host's certificate requests, and what each says."""
    requests = split_requests(proof.certificate_request)
    if not 1 <= len(requests) <= MAX_REQUESTS:
        raise malformed(f"certificate_request must hold 1 to {MAX_REQUESTS} requests in PEM")
    found = [claim for each in requests if (claim := Claim.read(each))]
    if len(found) != len(requests):
        raise malformed("each request must name one instance id, one address and one profile")
    return requests, found


def malformed(problem: str) -> RefusalError:
    return RefusalError(400, "malformed", f"{problem}; send what kubespoke itself sends")


def _authorization(proof: Proof) -> re.Match[str]:
    if parts := _AUTHORIZATION.fullmatch(proof.authorization):
        return parts
    raise malformed("authorization is not a Signature Version 4 for STS")


def _check_date(date: str) -> None:
    try:
        signed = datetime.strptime(date, "%Y%m%dT%H%M%S%z")
    except ValueError:
        raise malformed("date is no real time") from None
    now = datetime.now(UTC)
    if abs(now - signed) > MAX_SKEW:
        reason, side = ("expired", "before") if signed < now else ("future-dated", "after")
        message = (
            f"the request is dated {signed:%F %T}, over {MAX_SKEW.seconds // 60} minutes {side} "
            f"the issuer's {now:%F %T} UTC; set your clock right, and sign a new one"
        )
        raise RefusalError(401, reason, message)


def _sound(key: object) -> PublicKey:
    if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in ("secp256r1", "secp384r1"):
        return key
    if (
        isinstance(key, rsa.RSAPublicKey)
        and 2048 <= key.key_size <= 4096
        and key.public_numbers().e == 65537
    ):
        return key
    message = (
        "the issuer does not sign this kind of key; "
        "use ECDSA on P-256 or P-384, or RSA of 2048 to 4096 bits with the exponent 65537"
    )
    raise RefusalError(400, "unsound-key", message)
