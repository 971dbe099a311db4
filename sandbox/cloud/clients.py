"""How a client finds the emulated account."""

import os

ACCOUNT_ID = "123456789012"


def client_environment(address: str, port: int) -> dict[str, str]:
    """The standard variables that point every AWS SDK at the emulator, and at nothing else.

    `address` is an IP address, which makes the SDKs put a bucket's name in the path, not the host.
    """
    return {
        "AWS_ENDPOINT_URL": f"http://{address}:{port}",
        "AWS_ACCESS_KEY_ID": "sandbox-operator",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
