"""The keys that must be the same on every API server."""

import json

from agent.boot.host import Host
from agent.boot.leaves import PRIVATE
from infra.keys.certificates import public_key_pem
from infra.keys.names import ENCRYPTION_KEY, SERVICE_ACCOUNT_KEY
from infra.plan.spec import (
    ENCRYPTION_CONFIG_FILE,
    SERVICE_ACCOUNT_KEY_FILE,
    SERVICE_ACCOUNT_PUBLIC_KEYS_FILE,
)


def install_shared_keys(host: Host) -> None:
    if not host.path(SERVICE_ACCOUNT_KEY_FILE).exists():
        keys = host.keyring.keys(SERVICE_ACCOUNT_KEY)
        public = "".join(public_key_pem(key.secret) for key in keys)
        host.write(SERVICE_ACCOUNT_PUBLIC_KEYS_FILE, public)
        host.write(SERVICE_ACCOUNT_KEY_FILE, keys[0].secret, PRIVATE)

    if not host.path(ENCRYPTION_CONFIG_FILE).exists():
        named = [{"name": k.id, "secret": k.secret} for k in host.keyring.keys(ENCRYPTION_KEY)]
        config = {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [
                {"resources": ["secrets"], "providers": [{"secretbox": {"keys": named}}]}
            ],
        }
        host.write(ENCRYPTION_CONFIG_FILE, json.dumps(config), PRIVATE)
