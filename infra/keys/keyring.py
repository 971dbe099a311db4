"""Private keys in Secrets Manager. They are no Pulumi resources, so they enter no state."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair, create_ca, key_pem, new_key
from infra.keys.names import ENCRYPTION_KEY, KUBERNETES_CA, SERVICE_ACCOUNT_KEY, VPN_CA
from infra.keys.ring import Key, Ring
from infra.plan.spec import read_versioned

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient

FORMAT = 1


class MissingKeyError(KubespokeError):
    pass


class Keyring:
    """The secrets under one prefix. Each lists keys: all are trusted, and the first is used."""

    def __init__(self, client: SecretsManagerClient, prefix: str) -> None:
        self._client = client
        self._prefix = prefix
        self._known: dict[str, Ring] = {}

    def ring(self, name: str) -> Ring:
        if name not in self._known:
            self._known[name] = self._read(self._prefix + name)
        return self._known[name]

    def keys(self, name: str) -> list[Key]:
        return self.ring(name).keys

    def ca(self, name: str) -> KeyPair:
        key = self.keys(name)[0]
        return KeyPair(certificate=key.certificate, key=key.secret)

    def bundle(self, name: str) -> str:
        return "".join(key.certificate for key in self.keys(name))

    def bridge(self, name: str) -> str:
        """What a server sends after its certificate, for clients that know only the previous CA."""
        return self.ring(name).bridges.get(self.keys(name)[0].id, "")

    def store(self, name: str, ring: Ring) -> None:
        """For the holder of the operator lock: Secrets Manager has no conditional write."""
        if ring != self.ring(name):
            self._client.put_secret_value(SecretId=self._prefix + name, SecretString=_encode(ring))
            self._known[name] = ring

    def revive(self, name: str, ids: Collection[str]) -> None:
        """Lists dropped keys again, after the others, so that what they encrypted can be read."""
        self.store(name, self.ring(name).reviving(ids))

    def create_if_missing(
        self, name: str, tags: dict[str, str], kms_key: str | None = None
    ) -> None:
        try:
            self.keys(name)
        except MissingKeyError:
            self._create(name, tags, kms_key)

    def _read(self, secret_id: str) -> Ring:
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
        return Ring.parse(read_versioned(stored, FORMAT, secret_id))

    def _create(self, name: str, tags: dict[str, str], kms_key: str | None) -> None:
        secret_id, ring = self._prefix + name, Ring(keys=[generate(name)])
        own_key: Any = {"KmsKeyId": kms_key} if kms_key else {}
        try:
            self._client.create_secret(
                Name=secret_id,
                SecretString=_encode(ring),
                # With one token and two values, AWS refuses the second writer.
                ClientRequestToken=hashlib.sha256(secret_id.encode()).hexdigest(),
                Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
                **own_key,
            )
        except self._client.exceptions.ResourceExistsException:
            return  # the first writer's key stands, and is the one that we read next
        # Secrets Manager may take a moment to serve a secret that it has just stored.
        self._known[name] = ring


def _encode(ring: Ring) -> str:
    return json.dumps({"format": FORMAT, **asdict(ring)})


def signer_of(issuer: str) -> tuple[str, str]:
    """The secret's name and the key's id, from the common name of one of our CAs."""
    name, _, key_id = issuer.removeprefix("kubespoke ").rpartition(" ")
    return name, key_id


def generate(name: str) -> Key:
    key_id = secrets.token_hex(4)
    if name == ENCRYPTION_KEY:
        return Key(id=key_id, secret=base64.b64encode(secrets.token_bytes(32)).decode())
    if name == SERVICE_ACCOUNT_KEY:
        # RS256 is the one algorithm that every OIDC consumer accepts.
        return Key(id=key_id, secret=key_pem(new_key(rsa_key=True)))
    ca = create_ca(
        f"kubespoke {name} {key_id}",
        rsa_key=name == VPN_CA,  # Client VPN takes only RSA certificates
        bridgeable=name == KUBERNETES_CA,
    )
    return Key(id=key_id, secret=ca.key, certificate=ca.certificate)
