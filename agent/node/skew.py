"""A kubelet may not be newer than any API server.

`pulumi up` changes a pool's launch template at once, while the API servers roll long after.
"""

from botocore.exceptions import ClientError

from agent.boot.host import Host
from agent.boot.joining import allowed_release, forget_release
from infra.errors import KubespokeError
from infra.files import write_file
from infra.plan.spec import certificate_file, read_versioned
from infra.protocol.node import FORMAT, binaries_key, format_1_key


def allowed_binaries(host: Host, own: str, architecture: str) -> dict[str, str]:
    """Those to run in place of the spec's: none, or the oldest server's, which the bucket kept."""
    oldest = allowed_release(host)
    if _numbers(own) <= _numbers(oldest):
        return {}
    if not (listing := host.path(f"/opt/kubespoke/{binaries_key(oldest, architecture)}")).exists():
        if not (content := _stored_listing(host, oldest, architecture)):
            # The next try then joins afresh, and is told the version of that moment.
            host.path(certificate_file("kubelet")).unlink(missing_ok=True)
            forget_release(host)
            raise KubespokeError(
                f"an API server still runs Kubernetes {oldest}, and the bucket has no "
                f"{architecture} kubelet for it; this node joins once they all run {own}"
            )
        write_file(listing, content, 0o644)
    print(f"An API server ran Kubernetes {oldest} when this node joined, so it does not run {own}")
    stored = read_versioned(listing.read_bytes(), FORMAT, "a list of binaries", oldest=1)
    return dict(stored["programs"])


def _stored_listing(host: Host, version: str, architecture: str) -> bytes | None:
    earlier = [format_1_key(version)] if architecture == "amd64" else []
    for key in (binaries_key(version, architecture), *earlier):
        try:
            return host.bucket.read(key)
        except ClientError as error:
            # A node may not list the bucket, so S3 denies it what is not there.
            if error.response["Error"]["Code"] not in ("NoSuchKey", "AccessDenied"):
                raise
    return None


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
