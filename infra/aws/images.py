"""Looking up an AMI."""

from typing import Any

from botocore.exceptions import ClientError

from infra.aws.failures import code_of


def find_image(ec2: Any, image: str) -> Any:
    """None if the region has none, which EC2 says with an error or with an empty list."""
    try:
        return next(iter(ec2.describe_images(ImageIds=[image])["Images"]), None)
    except ClientError as error:
        if not code_of(error).startswith("InvalidAMIID"):
            raise
        return None
