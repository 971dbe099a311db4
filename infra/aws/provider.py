"""A stack's AWS provider, and the same account for what the program does outside Pulumi."""

import json
import os
from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from infra.aws.account import LiveAccount
from infra.errors import BadInputError


def connect(region: str) -> LiveAccount:
    """The account that `create_provider` will reach. It registers no resource."""
    # A setting that only one of the two obeyed could send them to different accounts.
    settings = json.loads(os.environ.get("PULUMI_CONFIG") or "{}")
    for key in settings:
        if key.startswith("aws:") and key not in ("aws:profile", "aws:region"):
            raise BadInputError(
                f"{key} is set on this stack, and kubespoke reads only aws:profile; put the "
                f"setting in an AWS profile or the environment, and run `pulumi config rm {key}`"
            )
    if (configured := pulumi.Config("aws").get("region")) not in (None, region):
        raise BadInputError(
            f"aws:region is {configured} on this stack, but the fleet file says {region}; "
            "run `pulumi config rm aws:region`"
        )
    return LiveAccount.connect(region, _profile())


def create_provider(
    region: str, account: str | None = None, tags: Mapping[str, str] | None = None
) -> aws.Provider:
    # `refresh` and `destroy` run no program, so only the provider can stop them in a wrong account.
    allowed = [account] if account else None
    return aws.Provider(
        "aws",
        region=region,
        profile=_profile(),
        allowed_account_ids=allowed,
        # For a project's own resources, and so that an instance's root volume is tagged at launch.
        default_tags={"tags": tags} if tags else None,
    )


def _profile() -> str | None:
    return pulumi.Config("aws").get("profile")
