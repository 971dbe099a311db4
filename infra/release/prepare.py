"""The prepare step: all that hosts need before they launch. Running it again changes nothing."""

from collections.abc import Callable, Mapping

from infra.keys.keyring import Keyring
from infra.keys.names import CAS, CLUSTER_KEYS
from infra.release.bucket import Bucket, bundle_key

Objects = Mapping[str, Callable[[], bytes]]


def prepare(
    bucket: Bucket,
    objects: Objects,
    keyring: Keyring,
    tags: dict[str, str],
    kms_key: str | None = None,
) -> None:
    # A key is a hash of what it holds, so one that exists is right. Old ones stay, for the hosts
    # and templates that still name them.
    for key, content in objects.items():
        if not bucket.has(key):
            bucket.write(key, content())
    for name in CLUSTER_KEYS:
        keyring.create_if_missing(name, tags, kms_key)
    for name in CAS:
        key, bundle = bundle_key(name), keyring.bundle(name).encode()
        if not bucket.has(key) or bucket.read(key) != bundle:
            bucket.write(key, bundle)
