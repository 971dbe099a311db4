"""Fetch and verify this host's spec and agent, then become the agent.

This file is part of user data. It runs on the image's own Python, with the standard library only.
"""

import hashlib
import hmac
import io
import json
import os
import shutil
import sys
import time
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

AGENT = Path("/opt/kubespoke/agent")
SPEC = Path("/etc/kubespoke/spec.json")


def read(url: str, headers: dict[str, str], method: str = "GET") -> bytes:
    request = urllib.request.Request(url, headers=headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return bytes(response.read())
    except OSError as error:
        sys.exit(f"cannot read {url}: {error}")


def metadata(path: str) -> str:
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        sys.exit("AWS_EC2_METADATA_DISABLED is set, and a host needs its metadata; unset it")
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
    token = read(f"{base}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}, "PUT")
    headers = {"X-aws-ec2-metadata-token": token.decode()}
    return read(f"{base}/latest/meta-data/{path}", headers).decode()


def signed_headers(url: str, region: str, credentials: dict[str, str], now: str) -> dict[str, str]:
    """Signature Version 4 for a GET from S3."""
    address = urllib.parse.urlsplit(url)
    empty = hashlib.sha256().hexdigest()
    headers = {
        "host": address.netloc,
        "x-amz-content-sha256": empty,
        "x-amz-date": now,
        "x-amz-security-token": credentials["Token"],
    }
    names = ";".join(headers)
    lines = [f"{name}:{value}" for name, value in headers.items()]
    request = "\n".join(["GET", address.path, "", *lines, "", names, empty])
    scope = f"{now[:8]}/{region}/s3/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{credentials['SecretAccessKey']}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={credentials['AccessKeyId']}/{scope}"
    signature = f"AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={key.hex()}"
    return {**headers, "authorization": signature}


def fetch(references: dict[str, str], credentials: dict[str, str], key: str, sha256: str) -> bytes:
    region, bucket = references["region"], references["bucket"]
    base = f"https://{bucket}.s3.{region}.amazonaws.com"
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        base = f"{endpoint.rstrip('/')}/{bucket}"
    url = f"{base}/{urllib.parse.quote(key)}"
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    content = read(url, signed_headers(url, region, credentials, now))
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"s3://{bucket}/{key} does not match its checksum; delete it and run pulumi up")
    return content


def install(references: dict[str, str], agent: Path, spec: Path) -> None:
    role = metadata("iam/security-credentials/").strip()
    credentials = json.loads(metadata(f"iam/security-credentials/{role}"))
    spec.write_bytes(fetch(references, credentials, references["spec"], references["spec_sha256"]))
    partial = agent.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for key, sha256 in json.loads(spec.read_bytes())["agent"].items():
        with zipfile.ZipFile(io.BytesIO(fetch(references, credentials, key, sha256))) as archive:
            archive.extractall(partial)
    # Whatever has the final name is trusted after a power cut, so it must be on disk first.
    os.sync()
    partial.rename(agent)


def main(references_file: str) -> None:
    if not AGENT.exists():
        install(json.loads(Path(references_file).read_bytes()), AGENT, SPEC)
    role = json.loads(SPEC.read_bytes())["role"]
    arguments = [references_file, str(SPEC), metadata("instance-id"), metadata("local-ipv4")]
    # -S keeps the image's own libraries from shadowing or mixing with the agent's.
    command = [sys.executable, "-S", "-u", "-m", f"agent.{role}", *arguments]
    os.execve(sys.executable, command, {**os.environ, "PYTHONPATH": str(AGENT)})


if __name__ == "__main__":
    main(sys.argv[1])
