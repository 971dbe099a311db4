"""Machine images."""

import re
from typing import Any

from moto.ec2.models.amis import Ami, AmiBackend

from sandbox.amis import debian_of
from sandbox.cloud.mending import Original, mend

DEBIAN_ACCOUNT = "136693071363"


@mend(AmiBackend)
def describe_images(original: Original, ec2: Any, ami_ids: Any = None, **options: Any) -> Any:
    """AWS has public images beyond count. Here, any well-formed id is one, laid out as Debian's."""
    for image in ami_ids or ():
        if re.fullmatch(r"ami-([0-9a-f]{8}|[0-9a-f]{17})", image):
            add_image(ec2, image, "x86_64")
    return original(ec2, ami_ids, **options)


def add_image(ec2: Any, image: str, architecture: str) -> None:
    if image not in ec2.amis and image not in ec2.deleted_amis:
        ec2.amis[image] = Ami(
            ec2,
            image,
            name=f"debian-{debian_of(image)}-{architecture.replace('x86_64', 'amd64')}-{image[4:]}",
            owner_id=DEBIAN_ACCOUNT,
            public=True,
            architecture=architecture,
            virtualization_type="hvm",
            root_device_type="ebs",
            root_device_name="/dev/xvda",
            region_name=f"{ec2.region_name}a",
        )
