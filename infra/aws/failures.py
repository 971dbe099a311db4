"""What a failed call to AWS means for a person, and what they can do."""

from collections.abc import Iterator
from contextlib import contextmanager

import boto3
from boto3.exceptions import Boto3Error
from botocore import exceptions
from botocore.credentials import ReadOnlyCredentials
from botocore.exceptions import BotoCoreError, ClientError

from infra.errors import KubespokeError

DENIALS = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
FOR_OPERATORS = "`kubespoke preflight --policy` prints what an operator needs"

_EXPIRED = "your AWS credentials have expired; sign in again, with `aws login` or `aws sso login`"
_UNKNOWN = (
    "AWS does not accept your credentials in this region; check them, "
    "and that the fleet's region is enabled for the account"
)
_MISSIGNED = "AWS does not accept your signature; check your secret key and this machine's clock"
# In place of AWS's own words, which for these can run to many lines and quote the session token.
_BY_CODE = {
    **dict.fromkeys(("ExpiredToken", "ExpiredTokenException", "RequestExpired"), _EXPIRED),
    **dict.fromkeys(("InvalidClientTokenId", "UnrecognizedClientException"), _UNKNOWN),
    **dict.fromkeys(("AuthFailure", "InvalidAccessKeyId", "RegionDisabledException"), _UNKNOWN),
    **dict.fromkeys(("SignatureDoesNotMatch", "InvalidSignatureException"), _MISSIGNED),
    "RequestTimeTooSkewed": _MISSIGNED,
}
_LAPSED = (exceptions.TokenRetrievalError, exceptions.SSOError, exceptions.LoginRefreshRequired)
_UNREACHED = (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError)


@contextmanager
def plain_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise KubespokeError(f"cannot {doing}: {_explained(error)}") from error
    except RuntimeError as error:
        # botocore has no class for credentials that state their expiry and cannot be renewed.
        if "still expired" not in str(error):
            raise
        raise KubespokeError(f"cannot {doing}: {_EXPIRED}") from error


def credentials_of(session: boto3.Session) -> ReadOnlyCredentials:
    """Call it within `plain_errors`. A profile's program or token file fails in its own ways."""
    try:
        if (found := session.get_credentials()) is None:
            raise exceptions.NoCredentialsError
        return found.get_frozen_credentials()
    except BotoCoreError:
        raise  # its timeouts are OSErrors too
    except (OSError, ValueError) as error:
        raise exceptions.CredentialRetrievalError(
            provider=f"the profile {session.profile_name}", error_msg=str(error)
        ) from error


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _explained(error: Exception) -> str:
    code, said = code_of(error) if isinstance(error, ClientError) else "", str(error).strip()
    if isinstance(error, exceptions.NoCredentialsError):
        return "no AWS credentials; set AWS_PROFILE, or run `aws configure`"
    if isinstance(error, _LAPSED):
        return _EXPIRED
    if isinstance(error, _UNREACHED):
        return f"{said}; check your network, and that the fleet's region exists"
    if code in _BY_CODE:
        return f"{_BY_CODE[code]} ({code})"
    if code in DENIALS:
        return f"{said}; {FOR_OPERATORS}"
    return f"{said}; check your AWS profile and the fleet's region, and try again"
