"""Asking STS who made a signature. The caller chooses no URL, host or body, only header values."""

from collections.abc import AsyncIterator
from xml.etree import ElementTree

import aiohttp

from agent.api.issuer.checks import RefusalError
from infra.keys.proof import STS_CALL, Proof

TIMEOUT_SECONDS = 5

_THROTTLED = ("Throttling", "ThrottlingException", "RequestLimitExceeded")
_EXPIRED = ("ExpiredToken", "ExpiredTokenException")


class Sts:
    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint

    async def connections(self, _: object) -> AsyncIterator[None]:
        """Lasts as long as the application, so that callers share connections to STS."""
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as self._http:
            yield

    async def signer(self, proof: Proof) -> str:
        """The ARN of whoever signed."""
        headers = proof.headers() | {"authorization": proof.authorization}
        try:
            async with self._http.post(
                self._endpoint, data=STS_CALL, headers=headers, allow_redirects=False
            ) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unavailable(type(error).__name__) from None
        if status == 200 and (arn := _text(body, "GetCallerIdentityResult/{*}Arn")):
            return arn
        # Only the code is passed on: STS's message can quote the session token.
        code = _text(body, "Error/{*}Code")
        if status not in (400, 401, 403) or not code or code in _THROTTLED:
            raise self._unavailable(code or f"HTTP {status}")
        if code in _EXPIRED:
            message = "your AWS credentials have expired; sign in to AWS again"
            raise RefusalError(401, "expired-credentials", message)
        message = (
            f"STS refused the signature ({code}); check your credentials with "
            f"`aws sts get-caller-identity`, and that your STS endpoint is {self._endpoint}"
        )
        raise RefusalError(401, "bad-signature", message)

    def _unavailable(self, cause: str) -> RefusalError:
        message = (
            f"the issuer got no verdict from {self._endpoint} ({cause}); try again, "
            "or use `kubespoke kubeconfig --break-glass` while STS is down"
        )
        return RefusalError(503, "sts-unavailable", message, retry_after=TIMEOUT_SECONDS)


def _text(document: bytes, path: str) -> str | None:
    try:
        return ElementTree.fromstring(document).findtext(f".//{{*}}{path}")
    except ElementTree.ParseError:
        return None
