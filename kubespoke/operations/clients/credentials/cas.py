"""A cluster's CAs, as people meet them."""

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.keys.certificates import KeyPair
from infra.plan.names import ClusterNames
from infra.release.bucket import Bucket, bundle_key


def published_bundle(account: LiveAccount, names: ClusterNames, ca: str) -> str:
    name, key = names.bucket(account.id), bundle_key(ca)
    with plain_errors(f"read s3://{name}/{key}"):
        return Bucket(account.session.client("s3", config=PATIENT), name).read(key).decode()


def signing_ca(account: LiveAccount, names: ClusterNames, ca: str) -> KeyPair:
    """With its private key, which only an operator may read."""
    with plain_errors(f"read the key of {names.cluster}'s {ca}"):
        return account.keyring(names.secret_prefix).ca(ca)


def operator_name(account: LiveAccount) -> str:
    """What logs show for someone who signs their own certificate with a CA's key."""
    return f"operator:{account.caller.rpartition(':')[2].rpartition('/')[2]}"
