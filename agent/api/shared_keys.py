"""The keys that every API server shares: those that sign tokens and encrypt Secrets."""

import json

from agent.boot.certificates import write_keys
from agent.boot.host import Host
from infra.keys.certificates import public_key_pem
from infra.keys.names import ENCRYPTION_KEY, SERVICE_ACCOUNT_KEY
from infra.plan.spec import (
    ENCRYPTION_CONFIG_FILE,
    SERVICE_ACCOUNT_KEY_FILE,
    SERVICE_ACCOUNT_PUBLIC_KEYS_FILE,
    SHARED_KEY_IDS_FILE,
)


def install_shared_keys(host: Host, *, afresh: bool = False) -> None:
    if afresh or not host.path(SHARED_KEY_IDS_FILE).exists():
        write_keys(host, shared_key_files(host))


def shared_key_files(host: Host) -> dict[str, str]:
    signing = host.keyring.keys(SERVICE_ACCOUNT_KEY)
    named = [{"name": key.id, "secret": key.secret} for key in host.keyring.keys(ENCRYPTION_KEY)]
    encryption = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": named}}]}],
    }
    ids = {name: host.keyring.ring(name).ids for name in (SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY)}
    return {
        SERVICE_ACCOUNT_PUBLIC_KEYS_FILE: "".join(public_key_pem(key.secret) for key in signing),
        SERVICE_ACCOUNT_KEY_FILE: signing[0].secret,
        ENCRYPTION_CONFIG_FILE: json.dumps(encryption),
        SHARED_KEY_IDS_FILE: json.dumps(ids),  # last, so that it vouches for the others
    }
