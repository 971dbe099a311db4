"""Repair's three calls to AWS. Its role allows them on the cluster's nodes alone."""

from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

OFF = ("stopped", "terminated")
"""Until then, an instance that is ending may still run a job's processes."""
_ENDING = ("shutting-down", "stopping")


@dataclass(frozen=True, kw_only=True)
class Instances:
    ec2: Any
    scaling: Any

    def ended(self) -> dict[str, str]:
        """The state of each that no longer runs. It is seldom more than one small page."""
        pages = self.ec2.get_paginator("describe_instance_status").paginate(
            IncludeAllInstances=True,
            Filters=[{"Name": "instance-state-name", "Values": [*OFF, *_ENDING]}],
            PaginationConfig={"PageSize": 1000},
        )
        listed = filter(None, pages.search("InstanceStatuses[]"))
        return {each["InstanceId"]: each["InstanceState"]["Name"] for each in listed}

    def reboot(self, instance: str) -> None:
        self.ec2.reboot_instances(InstanceIds=[instance])

    def replace(self, instance: str) -> None:
        try:
            self.scaling.terminate_instance_in_auto_scaling_group(
                InstanceId=instance, ShouldDecrementDesiredCapacity=False
            )
        except ClientError as error:
            if "No managed instance found" not in str(error):  # it is on its way out already
                raise
