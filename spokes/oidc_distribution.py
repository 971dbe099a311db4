"""CloudFront before the OIDC bucket, for an account that lets no bucket be public."""

import pulumi
import pulumi_aws as aws

from infra.aws.account import Account
from infra.aws.component import Component
from infra.aws.deployed import Deployed
from infra.plan.cluster import ClusterPlan
from infra.release.oidc import OidcIssuer

# AWS's managed policy CachingDisabled, so that STS sees a rotated key at once.
_NO_CACHING = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad"


def needs_distribution(plan: ClusterPlan, account: Account) -> bool:
    """A deployed issuer stays, since every role's trust policy and every token names it."""
    if not plan.pod_roles:
        return False
    deployed = Deployed.read().of_cluster(plan.name)
    if deployed.of(":OidcDistribution$aws:cloudfront/distribution:Distribution"):
        return True
    public = deployed.of(":PodRoles$aws:iam/openIdConnectProvider:OpenIdConnectProvider")
    return not public and account.blocks_public_buckets()


class OidcDistribution(Component):
    def __init__(
        self, name: str, plan: ClusterPlan, account: str, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("OidcDistribution", name, opts)
        issuer = OidcIssuer(plan.names, account)
        access = aws.cloudfront.OriginAccessControl(
            name,
            name=issuer.bucket,
            origin_access_control_origin_type="s3",
            signing_behavior="always",
            signing_protocol="sigv4",
            opts=self.child(),
        )
        distribution = aws.cloudfront.Distribution(
            name,
            comment=f"The service-account keys of {plan.fleet}'s {plan.name}",
            enabled=True,
            origins=[
                {
                    "origin_id": "oidc",
                    "domain_name": issuer.host,
                    "origin_access_control_id": access.id,
                }
            ],
            default_cache_behavior={
                "target_origin_id": "oidc",
                "allowed_methods": ["GET", "HEAD"],
                "cached_methods": ["GET", "HEAD"],
                "cache_policy_id": _NO_CACHING,
                "viewer_protocol_policy": "https-only",
            },
            restrictions={"geo_restriction": {"restriction_type": "none"}},
            viewer_certificate={"cloudfront_default_certificate": True},
            tags=plan.names.tags("oidc"),
            opts=self.child(),
        )
        self.arn, self.host = distribution.arn, distribution.domain_name
        self.register_outputs({"host": self.host})
