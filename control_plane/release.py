"""A cluster's bucket, filled by the prepare step before any host launches."""

import asyncio
from collections.abc import Mapping
from functools import partial

import pulumi
import pulumi_aws as aws

from control_plane.daemons import host_statements
from control_plane.monitor.routing import typed_credentials
from control_plane.policies import Policies, Statement
from control_plane.specs import render_specs
from infra.aws.account import Account
from infra.aws.component import Component
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import Role
from infra.plan.spec import HostSpec, References
from infra.protocol import access
from infra.release.downloads import announcing
from infra.release.prepare import Objects
from infra.release.user_data import render_user_data


class Release(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        account: Account,
        nodes: tuple[Mapping[str, HostSpec], Objects],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        specs, objects = render_specs(plan, account.id)
        specs, objects = {**specs, **nodes[0]}, {**objects, **nodes[1]}
        shown = {
            "specs": {host: spec.data() for host, spec in specs.items()},
            "log_days": plan.log_days,
        }
        super().__init__("Release", name, opts, shown)
        self._account, self._plan = account, plan
        self.names = plan.names
        self.specs = specs
        self.policies = Policies(names=self.names, account=account.id, partition=account.partition)
        self.bucket_name = self.names.bucket(account.id)
        self._objects = objects
        self._credentials = typed_credentials(plan)

        bucket = aws.s3.Bucket(
            name,
            bucket=self.bucket_name,
            # Its objects are no resources. It can only go after etcd's hosts, which depend on it.
            force_destroy=True,
            tags=self.names.tags("release"),
            opts=self.child(),
        )
        private = aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket.id,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
            opts=self.child(),
        )
        bucket_name = private.bucket
        if key := plan.rules.kms_key:
            default: aws.s3.BucketServerSideEncryptionConfigurationRuleArgsDict = {
                "apply_server_side_encryption_by_default": {
                    "sse_algorithm": "aws:kms",
                    "kms_master_key_id": key,
                },
                "bucket_key_enabled": True,  # or each node's every download would call KMS
            }
            bucket_name = aws.s3.BucketServerSideEncryptionConfiguration(
                name, bucket=private.bucket, rules=[default], opts=self.child()
            ).bucket
        # No part of a spec, so that an edit replaces no host.
        aws.s3.BucketObjectv2(
            f"{name}-access",
            bucket=bucket_name,
            key=access.KEY,
            content=access.encode(plan.access),
            opts=self.child(),
        )
        ready = pulumi.Output.all(private.id, bucket_name)
        self._prepared: pulumi.Output[None] = ready.apply(self._prepare)
        self.register_outputs({"bucket": self.bucket_name})

    def statements(self, role: Role, host: str) -> list[Statement]:
        return host_statements(self._plan, self.policies, role, self.specs[host])

    def user_data(self, host: str, **ids: pulumi.Input[str]) -> pulumi.Output[str]:
        """It resolves after the prepare step, so no host can launch earlier."""
        spec = self.specs[host]

        def render(known: dict[str, str]) -> str:
            return render_user_data(
                References(
                    region=self.names.region,
                    bucket=self.bucket_name,
                    spec=spec.key,
                    spec_sha256=spec.sha256,
                    **known,
                )
            )

        return pulumi.Output.all(self._prepared, ids).apply(lambda both: render(both[1]))

    async def _prepare(self, _: object) -> None:
        if pulumi.runtime.is_dry_run():
            return
        loop, show = asyncio.get_running_loop(), partial(pulumi.info, resource=self, ephemeral=True)
        account, names, rules = self._account, self.names, self._plan.rules
        try:
            with announcing(partial(loop.call_soon_threadsafe, show)):
                await asyncio.to_thread(account.prepare, names, self._objects, rules)
            await asyncio.to_thread(account.prepare_logs, names, self._plan.log_days, rules)
            await asyncio.to_thread(account.store_credentials, names, self._credentials, rules)
            await asyncio.to_thread(account.tag_instances, self._plan)
        except KubespokeError as error:
            raise pulumi.RunError(str(error)) from None
