"""The secrets that hold what was typed into a cluster's receivers. They are no Pulumi resources,
so they enter no state, and are still there for a rollback."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from infra.aws.ec2 import listed
from infra.errors import KubespokeError

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient


def store_credentials(
    client: SecretsManagerClient,
    credentials: Mapping[str, str],
    tags: dict[str, str],
    kms_key: str | None = None,
) -> None:
    """A name is a hash of its value, so a secret that exists is right."""
    for name, value in credentials.items():
        try:
            client.get_secret_value(SecretId=name)
        except client.exceptions.ResourceNotFoundException:
            with suppress(client.exceptions.ResourceExistsException):
                key: Any = {"KmsKeyId": kms_key} if kms_key else {}
                client.create_secret(Name=name, SecretString=value, Tags=listed(tags), **key)
        except client.exceptions.InvalidRequestException as error:
            raise KubespokeError(
                f"the secret {name} of a receiver is scheduled for deletion; bring it back with "
                f"`aws secretsmanager restore-secret --secret-id {name}`"
            ) from error
