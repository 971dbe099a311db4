"""Signature Version 4, in a header or in a presigned query.

It is worked out here from AWS's description, and not with botocore, whose signing it must judge.
"""

import hashlib
import hmac
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote, urlsplit

from werkzeug import Request

from sandbox.cloud.iam.refusal import RefusedError

ALGORITHM = "AWS4-HMAC-SHA256"
WINDOW = timedelta(minutes=15)
LONGEST_S3_LINK = timedelta(days=7)
STAMP = "%Y%m%dT%H%M%SZ"


@dataclass(frozen=True, kw_only=True)
class Signature:
    request: Request
    key_id: str
    token: str | None
    scope: list[str]
    time: datetime
    lifetime: timedelta
    headers: list[str]
    value: str

    @property
    def region(self) -> str:
        return self.scope[1]

    @property
    def service(self) -> str:
        return self.scope[2]

    def check(self, secret: str, service: str, now: datetime) -> None:
        if self.scope != [f"{self.time:%Y%m%d}", self.region, service, "aws4_request"]:
            raise _mismatch(f"Credential should be scoped to the request's day and to '{service}'")
        if "host" not in self.headers:
            raise _mismatch("'Host' must be a 'SignedHeader'")
        if now > self.time + self.lifetime:
            raise _mismatch(f"Signature expired: {self.time:{STAMP}}, and it is {now:{STAMP}}")
        if now < self.time - WINDOW:
            raise _mismatch(f"Signature not yet current: {self.time:{STAMP}}")
        if not hmac.compare_digest(self._expected(secret).encode(), self.value.encode()):
            raise _mismatch("The request signature we calculated does not match the one provided")

    def _expected(self, secret: str) -> str:
        key = f"AWS4{secret}".encode()
        digest = hashlib.sha256(self._canonical_request().encode()).hexdigest()
        text = "\n".join([ALGORITHM, f"{self.time:{STAMP}}", "/".join(self.scope), digest])
        for part in (*self.scope, text):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()

    def _canonical_request(self) -> str:
        request = self.request
        query = sorted(
            (quote(name, safe=""), quote(value, safe=""))
            for name, value in parse_qsl(request.environ["QUERY_STRING"], keep_blank_values=True)
            if name != "X-Amz-Signature"
        )
        if absent := [name for name in self.headers if name not in request.headers]:
            raise _mismatch(f"'{absent[0]}' is a 'SignedHeader', but is not in the request")
        path = urlsplit(request.environ["RAW_URI"]).path
        if self.service == "s3":
            # Its callers say what the body's hash is, or that they sign none.
            payload = request.headers.get("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
        else:
            path, payload = quote(path), hashlib.sha256(request.get_data()).hexdigest()
        lines = [
            request.method,
            path,
            "&".join(map("=".join, query)),
            *(f"{name}:{' '.join(request.headers[name].split())}" for name in self.headers),
            "",
            ";".join(self.headers),
            payload,
        ]
        return "\n".join(lines)


def read_signature(request: Request) -> Signature | None:
    fields = {name.removeprefix("X-Amz-"): value for name, value in request.args.items()}
    if header := request.headers.get("Authorization"):
        algorithm, _, rest = header.partition(" ")
        fields = dict(re.findall(r"(\w+)=([^,\s]+)", rest)) | {"Algorithm": algorithm}
        for name in ("Date", "Security-Token"):
            fields[name] = request.headers.get(f"X-Amz-{name}", "")
    elif not fields.keys() & {"Algorithm", "Credential", "Signature"}:
        return None
    try:
        key_id, day, region, service, terminator = fields["Credential"].split("/")
        if fields["Algorithm"] != ALGORITHM:
            raise ValueError(fields["Algorithm"])
        longest = LONGEST_S3_LINK if service == "s3" else WINDOW
        return Signature(
            request=request,
            key_id=key_id,
            token=fields.get("Security-Token") or None,
            scope=[day, region, service, terminator],
            time=datetime.strptime(fields["Date"], STAMP).replace(tzinfo=UTC),
            lifetime=min(timedelta(seconds=int(fields.get("Expires", 900))), longest),
            headers=fields["SignedHeaders"].split(";"),
            value=fields["Signature"],
        )
    except (KeyError, ValueError, OverflowError) as error:
        raise RefusedError("IncompleteSignature", f"Missing or malformed: {error}", 400) from None


def _mismatch(message: str) -> RefusedError:
    return RefusedError("SignatureDoesNotMatch", message)
