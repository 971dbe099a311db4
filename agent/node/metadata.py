"""The instance metadata service."""

import os
import urllib.error
import urllib.request

from infra.errors import KubespokeError


def metadata(path: str) -> str:
    """Empty if the instance has no such item."""
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise KubespokeError("AWS_EC2_METADATA_DISABLED is set, and a node needs its metadata")
    token = _read("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    return _read("GET", f"meta-data/{path}", {"X-aws-ec2-metadata-token": token})


def _read(method: str, path: str, headers: dict[str, str]) -> str:
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
    request = urllib.request.Request(f"{base}/latest/{path}", headers=headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            return str(response.read().decode())
    except OSError as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            return ""
        raise KubespokeError(f"cannot read {path} from the metadata service: {error}") from error
