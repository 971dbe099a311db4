"""Failures, as the Status objects that Kubernetes' clients act on."""

from typing import Any

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    410: "Expired",
    422: "Invalid",
    429: "TooManyRequests",
    503: "ServiceUnavailable",
    504: "Timeout",
}
RETRY_SECONDS = 5


class RefusalError(Exception):
    def __init__(self, code: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.passing = code in (429, 503)
        self._details = details | ({"retryAfterSeconds": RETRY_SECONDS} if self.passing else {})

    def status(self) -> dict[str, Any]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": _REASONS[self.code],
            "code": self.code,
        } | ({"details": self._details} if self._details else {})


def expired(revision: int) -> RefusalError:
    return RefusalError(410, f"too old resource version: {revision}; list again")
