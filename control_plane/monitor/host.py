"""The monitor's host. Its volume and address outlast it, so any change simply replaces it."""

import pulumi
import pulumi_aws as aws

from control_plane.balancer import Balancer
from control_plane.monitor.alarms import Alarms
from control_plane.monitor.routing import secret_names, topic_name
from control_plane.policies import Policies, Statement, allow
from control_plane.release import Release
from control_plane.site import Site
from infra.aws.component import Component
from infra.aws.host_parts import VPC_TAG
from infra.aws.host_role import HostRole
from infra.fleet.receivers.credentials import stored_prefix
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import MONITOR


class Monitor(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        release: Release,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(MONITOR.component, name, opts)
        monitor = plan.monitor
        tags = plan.names.tags("monitor", "monitor")
        alarms = Alarms(name, plan, balancer, self.child())
        statements = [
            *release.statements(MONITOR, "monitor"),
            *monitor_statements(plan, release.policies),
        ]
        role = HostRole(name, plan.names, "monitor", statements, self.child())
        # As with etcd, the agent attaches it, so no attachment has to be undone on a live host.
        volume = aws.ebs.Volume(
            name,
            availability_zone=monitor.zone,
            type="gp3",
            size=monitor.disk_gib,
            encrypted=True,
            tags={**tags, VPC_TAG: site.vpc_id},
            opts=self.child(),
        )
        interface = aws.ec2.NetworkInterface(
            name,
            subnet_id=site.etcd_subnet_ids[monitor.zone],
            private_ips=[str(monitor.address)],
            security_groups=[site.security_groups["monitor"].id],
            tags=tags,
            opts=self.child(),
        )
        aws.ec2.Instance(
            name,
            ami=plan.image,
            instance_type=monitor.instance_type,
            iam_instance_profile=role.profile_name,
            primary_network_interface={"network_interface_id": interface.id},
            user_data=release.user_data("monitor", volume=volume.id, balancer=balancer.dns_name),
            # User data runs once in a host's life, so an update in place would change nothing.
            user_data_replace_on_change=True,
            metadata_options={"http_tokens": "required", "http_put_response_hop_limit": 1},
            root_block_device={
                "volume_type": "gp3",
                "volume_size": MONITOR.root_disk_gib,
                "encrypted": True,
            },
            tags=tags,
            opts=self.child(
                # The old host holds the interface and the volume.
                delete_before_replace=True,
                depends_on=[*site.needs_of("monitor"), *alarms.topics.values()],
            ),
        )
        self.outputs: dict[str, pulumi.Input[str]] = {
            "alerts_topic": alarms.topics["alerts"].arn,
            "prometheus_url": f"https://{monitor.address}:{ports.PROMETHEUS}",
        }
        self.register_outputs(self.outputs)


def monitor_statements(plan: ClusterPlan, policies: Policies) -> list[Statement]:
    topics = (topic_name(plan.names, purpose) for purpose in ("alerts", "heartbeat"))
    statements = [
        *policies.attach_volume("monitor"),
        policies.in_region("ec2:DescribeInstances"),
        policies.in_region("ec2:DescribeAvailabilityZones"),
        allow("sns:Publish", (policies.arn("sns", topic) for topic in topics)),
    ]
    # One pattern for the stored credentials, since a role's policies may have 10,240 characters.
    stored = stored_prefix(plan.names)
    if names := sorted({f"{stored}*" if n.startswith(stored) else n for n in secret_names(plan)}):
        # Secrets Manager adds six random characters to a secret's ARN.
        secrets = (policies.arn("secretsmanager", f"secret:{name}-??????") for name in names)
        statements.append(allow("secretsmanager:GetSecretValue", secrets))
    return statements
