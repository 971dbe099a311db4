"""What lets AWS trust a cluster's service accounts: its public keys, a provider and roles."""

import asyncio
from functools import partial

import pulumi
import pulumi_aws as aws

from control_plane.policies import Policies
from infra.aws.account import Account
from infra.aws.component import Component
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.pod_roles import PodRolePlan
from infra.release.oidc import AUDIENCE, OidcIssuer
from spokes.oidc_distribution import OidcDistribution
from spokes.pod_policies import addon_policy, bucket_policy, storage_policy, trust_policy


class PodRoles(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        account: Account,
        prepared: pulumi.Input[object],
        distribution: OidcDistribution | None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`prepared` resolves once the cluster has its keys."""
        super().__init__("PodRoles", name, opts)
        self._account, self._names = account, plan.names
        self._issuer = OidcIssuer(plan.names, account.id)
        self._host = pulumi.Output.from_input(
            distribution.host if distribution else self._issuer.host
        )
        url = pulumi.Output.concat("https://", self._host)
        public = self._bucket(f"{name}-oidc", distribution)
        ready = pulumi.Output.all(url, public.id, prepared)
        published: pulumi.Output[None] = ready.apply(lambda known: self._publish(known[0]))
        provider = aws.iam.OpenIdConnectProvider(
            name,
            url=url,
            client_id_lists=[AUDIENCE],
            tags=plan.names.tags("oidc"),
            # IAM reads the issuer's documents as it makes the provider.
            opts=self.child(depends_on=published.apply(lambda _: [public])),
        )
        for role in plan.pod_roles:
            if not role.existing:
                self._role(f"{name}/{role.namespace}/{role.service_account}", role, provider)
        self.outputs: dict[str, pulumi.Input[str]] = {
            "oidc_issuer": url,
            "oidc_provider": provider.arn,
        }
        self.register_outputs(self.outputs)

    def _bucket(self, name: str, distribution: OidcDistribution | None) -> aws.s3.BucketPolicy:
        bucket = aws.s3.Bucket(
            name,
            bucket=self._issuer.bucket,
            force_destroy=True,  # its two objects are no resources
            tags=self._names.tags("oidc"),
            opts=self.child(),
        )
        block = aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket.id,
            block_public_acls=True,
            ignore_public_acls=True,
            block_public_policy=bool(distribution),
            restrict_public_buckets=bool(distribution),
            opts=self.child(),
        )
        policy = partial(bucket_policy, self._issuer, self._account.partition)
        return aws.s3.BucketPolicy(
            name,
            bucket=bucket.id,
            policy=distribution.arn.apply(policy) if distribution else policy(),
            opts=self.child(depends_on=[block]),
        )

    async def _publish(self, url: str) -> None:
        if not pulumi.runtime.is_dry_run():
            try:
                await asyncio.to_thread(self._account.publish_oidc, self._names, url)
            except KubespokeError as error:
                raise pulumi.RunError(str(error)) from None

    def _role(self, name: str, plan: PodRolePlan, provider: pulumi.Resource) -> None:
        account, partition = self._account.id, self._account.partition
        role = aws.iam.Role(
            name,
            name=plan.name,
            assume_role_policy=self._host.apply(
                lambda host: trust_policy(plan, host, account, partition)
            ),
            tags=self._names.tags(f"{plan.namespace}/{plan.service_account}"),
            opts=self.child(depends_on=[provider]),
        )
        if plan.read or plan.write:
            policy = storage_policy(plan, partition)
            aws.iam.RolePolicy(
                name, name="storage", role=role.name, policy=policy, opts=self.child()
            )
        if plan.of_addon:
            policies = Policies(names=self._names, account=account, partition=partition)
            aws.iam.RolePolicy(
                f"{name}/addon",
                name="addon",
                role=role.name,
                policy=addon_policy(plan, policies),
                opts=self.child(),
            )
        for arn in plan.policies:
            aws.iam.RolePolicyAttachment(
                f"{name}/{arn.partition('::')[2]}",  # a URN cannot hold "::"
                role=role.name,
                policy_arn=arn,
                opts=self.child(),
            )
