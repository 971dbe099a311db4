"""A refusal, in the words and the format of the service that was called."""

import json
import uuid
from xml.sax.saxutils import escape

from werkzeug import Request, Response


class RefusedError(Exception):
    """With the code and status that STS would give."""

    def __init__(self, code: str, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.code, self.status = code, status


_DIALECTS = {
    "ec2": {
        "AccessDenied": ("UnauthorizedOperation", 403),
        "InvalidClientTokenId": ("AuthFailure", 401),
        "SignatureDoesNotMatch": ("AuthFailure", 401),
        "ExpiredToken": ("RequestExpired", 400),
        "Throttling": ("RequestLimitExceeded", 503),
    },
    "s3": {
        "InvalidClientTokenId": ("InvalidAccessKeyId", 403),
        "IncompleteSignature": ("AuthorizationHeaderMalformed", 400),
        "ExpiredToken": ("ExpiredToken", 400),
        "Throttling": ("SlowDown", 503),
    },
    "sns": {"AccessDenied": ("AuthorizationError", 403)},
    "json": {
        "AccessDenied": ("AccessDeniedException", 400),
        "InvalidClientTokenId": ("UnrecognizedClientException", 400),
        "SignatureDoesNotMatch": ("InvalidSignatureException", 400),
        "ExpiredToken": ("ExpiredTokenException", 400),
        "Throttling": ("ThrottlingException", 400),
    },
}


def wants_json(request: Request) -> bool:
    return "application/json" in request.headers.get("Accept", "")


def refusal(request: Request, service: str, error: RefusedError) -> Response:
    dialect = "json" if "X-Amz-Target" in request.headers else service
    code, status = _DIALECTS.get(dialect, {}).get(error.code, (error.code, error.status))
    request_id = uuid.uuid4()
    if dialect == "json":
        body = json.dumps({"__type": code, "message": str(error)})
        return Response(body, status, content_type=request.content_type)
    if service == "sts" and wants_json(request):
        fields = {"Type": "Sender", "Code": code, "Message": str(error)}
        body = json.dumps({"Error": fields, "RequestId": str(request_id)})
        return Response(body, status, content_type="application/json")
    inner = f"<Code>{code}</Code><Message>{escape(str(error))}</Message>"
    if service == "s3":
        body = f"<Error>{inner}<RequestId>{request_id}</RequestId></Error>"
    elif service == "ec2":
        body = (
            f"<Response><Errors><Error>{inner}</Error></Errors>"
            f"<RequestID>{request_id}</RequestID></Response>"
        )
    else:
        body = (
            f"<ErrorResponse><Error><Type>Sender</Type>{inner}</Error>"
            f"<RequestId>{request_id}</RequestId></ErrorResponse>"
        )
    return Response(body, status, content_type="text/xml")
