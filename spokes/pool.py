"""One pool of nodes: an Auto Scaling group, which a deployment neither resizes nor rolls."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from infra.aws.component import Component
from infra.plan.names import KUBERNETES_TAG, POOL_TAG, ClusterNames
from infra.plan.pool import PoolPlan
from infra.protocol.capacity_blocks import BLOCK_TAG


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What a pool's nodes are launched with, beyond its plan."""

    subnet_ids: Sequence[pulumi.Input[str]]
    security_group_id: pulumi.Input[str]
    profile_name: pulumi.Input[str]
    root_device: str
    kubernetes: str
    user_data: pulumi.Output[str]
    needs: Sequence[pulumi.Resource]
    reserved_placement: str | None
    """The placement group of the pool's reservation, outside which it takes no launch."""


class Pool(Component):
    def __init__(
        self,
        name: str,
        names: ClusterNames,
        pool: PoolPlan,
        launch: Launch,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Pool", name, opts)
        group_name = names.pool_group(pool.name)
        tags = {**pool.tags, **names.tags(f"pool-{pool.name}", "node"), POOL_TAG: pool.name}
        placement: aws.ec2.LaunchTemplatePlacementArgsDict | None = None
        if launch.reserved_placement:
            placement = {"group_name": launch.reserved_placement}
        elif pool.placement_group:
            close = aws.ec2.PlacementGroup(
                name, name=group_name, strategy="cluster", tags=tags, opts=self.child()
            )
            placement = {"group_name": close.name}
        disk: aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgsDict = {
            "volume_type": "gp3",
            "volume_size": pool.root_disk_gib,
            "throughput": pool.root_disk_throughput,
            "iops": max(3000, 4 * pool.root_disk_throughput),  # gp3 allows 0.25 MiB/s for each
            "encrypted": "true",
            "delete_on_termination": "true",
        }
        market = "capacity-block" if pool.capacity_block else "spot" if pool.spot else None
        template = aws.ec2.LaunchTemplate(
            name,
            name=group_name,
            image_id=pool.image,
            instance_type=pool.instance_type,
            iam_instance_profile={"name": launch.profile_name},
            network_interfaces=_interfaces(pool, [launch.security_group_id, *pool.security_groups]),
            user_data=launch.user_data.apply(lambda text: base64.b64encode(text.encode()).decode()),
            # A pod is one hop further, so it gets no token, and so none of the node's credentials.
            metadata_options={"http_tokens": "required", "http_put_response_hop_limit": 1},
            block_device_mappings=[{"device_name": launch.root_device, "ebs": disk}],
            instance_market_options={"market_type": market} if market else None,
            capacity_reservation_specification=_reservation(pool),
            placement=placement,
            tag_specifications=[
                {"resource_type": "instance", "tags": tags | {KUBERNETES_TAG: launch.kubernetes}},
                {"resource_type": "volume", "tags": tags},
                {"resource_type": "network-interface", "tags": tags},
            ],
            tags=tags,
            opts=self.child(),
        )
        block = {BLOCK_TAG: pool.capacity_block} if pool.capacity_block else {}
        # With no desired capacity its size stays as it is, and with no instance refresh its nodes.
        group = aws.autoscaling.Group(
            name,
            name=group_name,
            min_size=pool.min,
            max_size=pool.max,
            vpc_zone_identifiers=launch.subnet_ids,
            # A number, against which a node can be told to be out of date.
            launch_template={"id": template.id, "version": template.latest_version.apply(str)},
            health_check_type="EC2",
            # After a change of zone, it would end running jobs to move their nodes.
            suspended_processes=["AZRebalance"],
            # A launch may land just as the wish for it is taken back. AWS then ends that instance.
            termination_policies=["NewestInstance"],
            # The provider would wait for an exact size, which scarce GPUs may never reach.
            wait_for_capacity_timeout="0",
            tags=[
                {"key": key, "value": value, "propagate_at_launch": False}
                for key, value in (tags | block).items()
            ],
            # The provider's 10 minutes are too few: EC2 ends 20 instances a second after a burst,
            # and the largest types are slow to go.
            opts=self.child(
                depends_on=launch.needs, custom_timeouts=pulumi.CustomTimeouts(delete="60m")
            ),
        )
        self.register_outputs({"name": group.name})


def _interfaces(
    pool: PoolPlan, groups: Sequence[pulumi.Input[str]]
) -> list[aws.ec2.LaunchTemplateNetworkInterfaceArgsDict]:
    """As AWS advises: a plain one for all addresses, and EFA alone on the others."""
    first: aws.ec2.LaunchTemplateNetworkInterfaceArgsDict = {
        "device_index": 0,
        "ipv4_prefix_count": pool.prefixes,
        "security_groups": groups,
        "delete_on_termination": "true",
    }
    return [first] + [
        {
            "network_card_index": card,
            "device_index": 0 if card else 1,
            "interface_type": "efa-only",
            "security_groups": groups,
            "delete_on_termination": "true",
        }
        for card in pool.efa_cards
    ]


def _reservation(
    pool: PoolPlan,
) -> aws.ec2.LaunchTemplateCapacityReservationSpecificationArgsDict | None:
    if not (named := pool.capacity_block or pool.capacity_reservation):
        return None
    if named.startswith("arn:"):
        return {"capacity_reservation_target": {"capacity_reservation_resource_group_arn": named}}
    return {"capacity_reservation_target": {"capacity_reservation_id": named}}
