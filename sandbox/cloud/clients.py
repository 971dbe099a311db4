"""How a client finds the emulated account."""

import os

ACCOUNT_ID = "123456789012"
OPERATOR = "sandbox-operator"
"""The name of the operator's IAM user, and the id of its access key."""
OPERATOR_SECRET = "made-up"
OPERATOR_ARN = f"arn:aws:iam::{ACCOUNT_ID}:user/{OPERATOR}"
SUPERVISOR = "sandbox-supervisor"
"""The access key of EC2 itself, which the supervisor plays. It has the operator's secret."""


def client_environment(address: str, port: int) -> dict[str, str]:
    """The standard variables that point every AWS SDK at the emulator, and at nothing else.

    `address` is an IP address, which makes the SDKs put a bucket's name in the path, not the host.
    """
    return {
        "AWS_ENDPOINT_URL": f"http://{address}:{port}",
        # S3 Control puts the account's id before the address. So it becomes part of a user name.
        "AWS_ENDPOINT_URL_S3_CONTROL": f"http://account@{address}:{port}",
        "AWS_ACCESS_KEY_ID": OPERATOR,
        "AWS_SECRET_ACCESS_KEY": OPERATOR_SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
