"""S3 under its buckets' own names and over HTTPS, which is how a pod reads the OIDC issuer."""

import subprocess
from datetime import timedelta
from pathlib import Path

from infra.files import write_file
from infra.keys.certificates import KeyPair, create_ca, issue
from infra.release.downloads import cache_directory, make_once
from sandbox.network.addresses import CLOUD_PORT, ROUTER
from sandbox.state import State

S3_DOMAINS = [f"s3.{region}.amazonaws.com" for region in ("us-east-1", "us-east-2", "us-west-2")]

_CONFIGURATION = f"""\
defaults
  mode http
  timeout connect 10s
  timeout client 60s
  timeout server 60s
listen s3
  bind {ROUTER}:443 ssl crt s3.pem
  http-request set-path /%[req.hdr(host),field(1,.)]%[path]
  http-request set-header Host {ROUTER}:{CLOUD_PORT}
  server cloud {ROUTER}:{CLOUD_PORT}
"""


def ca_directory() -> Path:
    """Its `ca.crt` stands for Amazon's root, in the images that are given it."""

    def make(target: Path) -> None:
        ca = create_ca("kubespoke sandbox")
        write_file(target / "ca.crt", ca.certificate.encode(), 0o644)
        write_file(target / "ca.key", ca.key.encode(), 0o600)

    return make_once(cache_directory() / "sandbox-ca", make)


def serve_buckets(state: State, haproxy: list[str]) -> subprocess.Popen[bytes]:
    certificate, key = ((ca_directory() / f"ca.{each}").read_text() for each in ("crt", "key"))
    names = [f"*.{domain}" for domain in S3_DOMAINS]
    own = issue(
        KeyPair(certificate=certificate, key=key), "s3", lifetime=timedelta(365), serves=names
    )
    write_file(state / "s3.pem", (own.certificate + own.key).encode(), 0o600)
    (state / "s3.cfg").write_text(_CONFIGURATION)
    with state.log("s3").open("a") as log:
        argv = [*haproxy, "-db", "-f", "s3.cfg"]
        return subprocess.Popen(argv, cwd=state.directory, stdout=log, stderr=log)
