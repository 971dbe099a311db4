"""How a host calls AWS, which may throttle it, and may not know its role yet."""

import boto3
import botocore.session
from botocore.config import Config

from infra.errors import KubespokeError
from infra.waiting import back_off

MANY_RETRIES = Config(retries={"mode": "standard", "max_attempts": 8}, connect_timeout=10)
FEW_RETRIES = Config(
    retries={"mode": "standard", "total_max_attempts": 3}, connect_timeout=5, read_timeout=10
)
"""For a loop that must keep polling. Throttling holds up a call for 3 s at the most."""

SIGN_IN_ATTEMPTS = 5


def sign_in(region: str) -> boto3.Session:
    """A client that is made without credentials never looks for them again, so none may be."""
    core = botocore.session.Session()
    # By default the metadata service gets one try of 1 s, also when credentials are renewed.
    core.set_config_variable("metadata_service_num_attempts", 3)
    core.set_config_variable("metadata_service_timeout", 5)
    session = boto3.Session(botocore_session=core, region_name=region)
    for attempt in range(SIGN_IN_ATTEMPTS):
        if attempt:
            back_off(attempt)
        if session.get_credentials():
            return session
    raise KubespokeError(
        "this instance has no AWS credentials; a new role takes some seconds, "
        "and after that, check its instance profile"
    )
