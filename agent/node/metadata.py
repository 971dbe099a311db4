"""The instance metadata service."""

import os
import urllib.error
import urllib.request
from http.client import HTTPException

from infra.errors import KubespokeError
from infra.waiting import back_off

ATTEMPTS = 6


def metadata(path: str) -> str:
    """Empty if the instance has no such item."""
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise KubespokeError("AWS_EC2_METADATA_DISABLED is set, and a node needs its metadata")
    token = _read("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    return _read("GET", f"meta-data/{path}", {"X-aws-ec2-metadata-token": token})


def _read(method: str, path: str, headers: dict[str, str]) -> str:
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
    request = urllib.request.Request(f"{base}/latest/{path}", headers=headers, method=method)
    failures = 0
    while True:
        try:
            with urllib.request.urlopen(request, timeout=10) as response:
                return str(response.read().decode())
        except (OSError, HTTPException) as error:
            status = error.code if isinstance(error, urllib.error.HTTPError) else 500
            if status == 404:
                return ""
            if (failures := failures + 1) == ATTEMPTS or (status < 500 and status != 429):
                problem = f"cannot read {path} from the metadata service: {error}"
                raise KubespokeError(problem) from error
        back_off(failures)
