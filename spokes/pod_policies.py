"""The policies that give a service account a role."""

import json
from collections.abc import Iterable

from control_plane.policies import Policies, Statement, allow
from infra.plan.pod_roles import PodRolePlan
from infra.release.oidc import AUDIENCE, DISCOVERY, KEY_SET, OidcIssuer
from spokes.addon_policies import STATEMENTS

_WRITING = ("PutObject", "DeleteObject", "AbortMultipartUpload", "ListMultipartUploadParts")


def bucket_policy(issuer: OidcIssuer, partition: str, distribution: str | None = None) -> str:
    """Shows the two documents to one CloudFront distribution, or else to all."""
    documents = (f"arn:{partition}:s3:::{issuer.bucket}/{key}" for key in (DISCOVERY, KEY_SET))
    if not distribution:
        return _document(allow("s3:GetObject", documents) | {"Principal": "*"})
    reading = allow("s3:GetObject", documents, StringEquals={"AWS:SourceArn": distribution})
    return _document(reading | {"Principal": {"Service": "cloudfront.amazonaws.com"}})


def trust_policy(role: PodRolePlan, host: str, account: str, partition: str) -> str:
    """`host` is the issuer's."""
    claims = {f"{host}:aud": AUDIENCE, f"{host}:sub": role.subject}
    return _document(
        {
            "Effect": "Allow",
            "Principal": {"Federated": f"arn:{partition}:iam::{account}:oidc-provider/{host}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": claims},
        }
    )


def storage_policy(role: PodRolePlan, partition: str) -> str:
    def arns(paths: Iterable[str]) -> list[str]:
        return sorted({f"arn:{partition}:s3:::{path}" for path in paths})

    places = role.read + role.write
    buckets = arns(place.partition("/")[0] for place in places)
    grants = [
        # Of the whole bucket, or S3 would answer 403 for a checkpoint that is not there yet.
        (["s3:ListBucket", "s3:GetBucketLocation"], buckets),
        (["s3:GetObject"], arns(f"{place}/*" for place in places)),
        ([f"s3:{action}" for action in _WRITING], arns(f"{place}/*" for place in role.write)),
    ]
    return _document(
        *({"Effect": "Allow", "Action": actions, "Resource": on} for actions, on in grants if on)
    )


def addon_policy(role: PodRolePlan, policies: Policies) -> str:
    return _document(*STATEMENTS[role.service_account](policies))


def _document(*statements: Statement) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
