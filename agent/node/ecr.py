"""ECR's password for this node's role. Run as a module, it is the kubelet's credential provider."""

import base64
import json
import re
import sys

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import MANY_RETRIES, sign_in
from infra.errors import KubespokeError

_REGISTRY = re.compile(
    r"[0-9]{12}\.dkr\.ecr(-fips)?\.(?P<region>[a-z0-9-]+)\.amazonaws\.com(\.cn)?"
)


def login(image: str) -> str | None:
    """USER:PASSWORD, or None for an image that is not in ECR."""
    if not (registry := _REGISTRY.fullmatch(image.partition("/")[0])):
        return None
    ecr = sign_in(registry["region"]).client("ecr", config=MANY_RETRIES)
    token = ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
    return base64.b64decode(token).decode()


def main() -> None:
    request = json.load(sys.stdin)
    registry, logins = request["image"].partition("/")[0], {}
    try:
        if found := login(request["image"]):
            logins[registry] = dict(zip(("username", "password"), found.split(":", 1), strict=True))
    except (KubespokeError, BotoCoreError, ClientError) as error:
        sys.exit(f"cannot sign in to {registry}: {error}")
    answer = {"kind": "CredentialProviderResponse", "cacheKeyType": "Registry", "auth": logins}
    json.dump({"apiVersion": request["apiVersion"], **answer}, sys.stdout)


if __name__ == "__main__":
    main()
