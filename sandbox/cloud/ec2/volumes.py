"""EBS volumes."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError, VolumeInUseError
from moto.ec2.models.elastic_block_store import EBSBackend
from moto.ec2.responses.elastic_block_store import ElasticBlockStore

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.mending import Original, mend, supply

IMAGE_SIZE_GIB = 8


@mend(EBSBackend)
def attach_volume(
    original: Original,
    ec2: Any,
    volume_id: str,
    instance_id: str,
    device: str,
    delete_on_termination: bool = False,
) -> Any:
    """A free volume attaches to a live instance of its own zone, under a name not yet taken."""
    volume, instance = ec2.get_volume(volume_id), ec2.get_instance(instance_id)
    if instance.state not in ("running", "stopped"):
        raise EC2ClientError("IncorrectState", f"{instance_id} is {instance.state}")
    if volume.zone.name != instance.availability_zone:
        message = f"{volume_id} is not in the same availability zone as {instance_id}"
        raise EC2ClientError("InvalidVolume.ZoneMismatch", message)
    if volume.attachment:
        raise VolumeInUseError(volume_id, volume.attachment.instance.id)
    if device in instance.block_device_mapping:
        raise invalid(f"Attachment point {device} is in use")
    attachment = original(ec2, volume_id, instance_id, device, delete_on_termination)
    attachment.delete_on_termination = delete_on_termination
    return attachment


@mend(ElasticBlockStore)
def create_volume(original: Original, call: Any) -> Any:
    """A request that is repeated with its token gets the same volume."""
    token = call._get_param("ClientToken")
    for earlier in call.ec2_backend.volumes.values():
        if token and getattr(earlier, "client_token", None) == token:
            return ActionResult(earlier)
    answer = original(call)
    answer.result.client_token = token
    return answer


@mend(EBSBackend)
def modify_ebs_default_kms_key_id(original: Original, ec2: Any, key: str) -> Any:
    ec2.chosen_ebs_key = original(ec2, key)
    return ec2.chosen_ebs_key


@supply(ElasticBlockStore)
def get_ebs_default_kms_key_id(call: Any) -> Any:
    return ActionResult({"KmsKeyId": getattr(call.ec2_backend, "chosen_ebs_key", "alias/aws/ebs")})


def add_launch_volumes(instance: Any, mappings: list[dict[str, Any]], tags: dict[str, str]) -> None:
    """The image's root volume, which a mapping may alter, and a volume for each other mapping.

    They go with the instance unless a mapping says otherwise.
    """
    ec2, root = instance.ec2_backend, instance.root_device_name
    devices: dict[str, dict[str, Any]] = {root: {}}
    devices |= {item["DeviceName"]: item["Ebs"] for item in mappings if "Ebs" in item}
    for device, ebs in devices.items():
        volume = ec2.create_volume(
            size=ebs.get("VolumeSize", IMAGE_SIZE_GIB if device == root else None),
            zone_name=instance.availability_zone,
            snapshot_id=ebs.get("SnapshotId"),
            encrypted=ebs.get("Encrypted", False),
            kms_key_id=ebs.get("KmsKeyId"),
            volume_type=ebs.get("VolumeType"),
            iops=ebs.get("Iops"),
            throughput=ebs.get("Throughput"),
        )
        volume.add_tags(tags)
        ec2.attach_volume(volume.id, instance.id, device, ebs.get("DeleteOnTermination", True))
