"""The refusal that many of EC2's calls share."""

from moto.ec2.exceptions import EC2ClientError


def invalid(message: str) -> EC2ClientError:
    return EC2ClientError("InvalidParameterValue", message)
