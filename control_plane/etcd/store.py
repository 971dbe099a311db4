"""An etcd cluster. A member is a volume, an interface and a host. Nothing replaces it unasked."""

import pulumi
import pulumi_aws as aws

from control_plane.etcd.guard import member_tags, volume_tags
from control_plane.release import Release
from control_plane.site import Site
from infra.aws.component import Component
from infra.aws.host_parts import VPC_TAG
from infra.aws.host_role import HostRole
from infra.plan.cluster import ClusterPlan, EtcdPlan
from infra.plan.roles import ROLES


class EtcdStore(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        etcd: EtcdPlan,
        site: Site,
        release: Release,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        role = ROLES[etcd.name]
        super().__init__(role.component, name, opts)
        statements = [
            *release.statements(role, etcd.members[0].name),
            *release.policies.bootstrap_markers(role.name),
            *release.policies.attach_volume(role.name),
        ]
        iam_role = HostRole(name, release.names, etcd.name, statements, self.child())

        hosts = {}
        for member in etcd.members:
            child = f"{name}{member.name.removeprefix(etcd.name)}"
            tags = release.names.tags(member.name, etcd.name)
            tags |= member_tags(plan, member, pulumi.get_project())
            # There is no VolumeAttachment: a destroy would remove it before it met any
            # protection. The agent attaches its own volume.
            volume = aws.ebs.Volume(
                child,
                availability_zone=member.zone,
                type="gp3",
                size=etcd.disk_gib,
                iops=etcd.disk_iops,
                encrypted=True,
                tags={**tags, **volume_tags(plan), VPC_TAG: site.vpc_id},
                opts=self.child(protect=True),
            )
            interface = aws.ec2.NetworkInterface(
                child,
                subnet_id=site.etcd_subnet_ids[member.zone],
                private_ips=[str(member.address)],
                security_groups=[site.security_groups[etcd.name].id],
                tags=tags,
                opts=self.child(protect=True),
            )
            hosts[member.name] = aws.ec2.Instance(
                child,
                ami=plan.image,
                instance_type=etcd.instance_type,
                iam_instance_profile=iam_role.profile_name,
                primary_network_interface={"network_interface_id": interface.id},
                user_data=release.user_data(member.name, volume=volume.id),
                metadata_options={"http_tokens": "required", "http_put_response_hop_limit": 1},
                root_block_device={
                    "volume_type": "gp3",
                    "volume_size": role.root_disk_gib,
                    "encrypted": True,
                },
                tags=tags,
                opts=self.child(
                    protect=True,
                    # A new image would replace every member at once. A new type or user data
                    # previews as an update, but stops them all.
                    ignore_changes=["ami", "instanceType", "userData", "rootBlockDevice"],
                    # The old host holds the interface and the volume.
                    delete_before_replace=True,
                    # Protection shields what a resource depends on, so a destroy cuts no route.
                    depends_on=site.needs_of(etcd.name),
                ),
            ).id
        self.register_outputs({"hosts": hosts})
