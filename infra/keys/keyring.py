"""Private keys in Secrets Manager. They are no Pulumi resources, so they enter no state."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair, create_authority, key_pem, new_key
from infra.keys.names import ENCRYPTION_KEY, SERVICE_ACCOUNT_KEY, VPN_CA
from infra.plan.spec import read_versioned

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient

FORMAT = 1


class MissingKeyError(KubespokeError):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class Key:
    id: str
    secret: str
    certificate: str = ""


class Keyring:
    """The secrets under one prefix. Each lists keys: all are trusted, and the first is used."""

    def __init__(self, client: SecretsManagerClient, prefix: str) -> None:
        self._client = client
        self._prefix = prefix
        self._known: dict[str, list[Key]] = {}

    def keys(self, name: str) -> list[Key]:
        if name not in self._known:
            self._known[name] = self._read(self._prefix + name)
        return self._known[name]

    def authority(self, name: str) -> KeyPair:
        key = self.keys(name)[0]
        return KeyPair(certificate=key.certificate, key=key.secret)

    def bundle(self, name: str) -> str:
        return "".join(key.certificate for key in self.keys(name))

    def create_if_missing(self, name: str, tags: dict[str, str]) -> None:
        try:
            self.keys(name)
        except MissingKeyError:
            self._create(name, tags)

    def _read(self, secret_id: str) -> list[Key]:
        try:
            stored = self._client.get_secret_value(SecretId=secret_id)["SecretString"]
        except self._client.exceptions.ResourceNotFoundException as error:
            raise MissingKeyError(
                f"the secret {secret_id} does not exist; `pulumi up` of its stack creates it"
            ) from error
        except self._client.exceptions.InvalidRequestException as error:
            raise KubespokeError(
                f"the secret {secret_id} is scheduled for deletion; bring it back with "
                f"`aws secretsmanager restore-secret --secret-id {secret_id}`"
            ) from error
        return [Key(**key) for key in read_versioned(stored, FORMAT, secret_id)["keys"]]

    def _create(self, name: str, tags: dict[str, str]) -> None:
        secret_id, key = self._prefix + name, _generate(name)
        try:
            self._client.create_secret(
                Name=secret_id,
                SecretString=json.dumps({"format": FORMAT, "keys": [asdict(key)]}),
                # With one token and two values, AWS refuses the second writer.
                ClientRequestToken=hashlib.sha256(secret_id.encode()).hexdigest(),
                Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
            )
        except self._client.exceptions.ResourceExistsException:
            return  # the first writer's key stands, and is the one that we read next
        # Secrets Manager may take a moment to serve a secret that it has just stored.
        self._known[name] = [key]


def _generate(name: str) -> Key:
    key_id = secrets.token_hex(4)
    if name == ENCRYPTION_KEY:
        return Key(id=key_id, secret=base64.b64encode(secrets.token_bytes(32)).decode())
    if name == SERVICE_ACCOUNT_KEY:
        # RS256 is the one algorithm that every OIDC consumer accepts.
        return Key(id=key_id, secret=key_pem(new_key(rsa_key=True)))
    # Client VPN takes only RSA certificates.
    authority = create_authority(f"kubespoke {name} {key_id}", rsa_key=name == VPN_CA)
    return Key(id=key_id, secret=authority.key, certificate=authority.certificate)
