"""Launch templates, and the user data that they share with instances."""

import base64
from typing import Any

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses.launch_templates import LaunchTemplates
from moto.ec2.utils import parse_user_data

from sandbox.cloud.mending import Original, mend

USER_DATA_LIMIT = 16 * 1024


def check_user_data(encoded: object, code: str) -> None:
    """The limit counts the bytes before they are encoded."""
    if encoded is not None and len(base64.b64decode(str(encoded))) > USER_DATA_LIMIT:
        raise EC2ClientError(code, f"User data is limited to {USER_DATA_LIMIT} bytes")


@mend(LaunchTemplates)
def create_launch_template(original: Original, call: Any) -> Any:
    """A template's own tags are not among those that it gives out. moto mixes the two."""
    data = call.params.setdefault("LaunchTemplateData", {})
    check_user_data(parse_user_data(data.get("UserData")), "InvalidUserData.Malformed")
    given_out = list(data.get("TagSpecifications", ()))
    result = original(call)
    data["TagSpecifications"] = given_out
    return result


@mend(LaunchTemplates)
def create_launch_template_version(original: Original, call: Any) -> Any:
    """A version inherits from its `SourceVersion`, and its user data has the same limit."""
    data = call.params.get("LaunchTemplateData", {})
    if "UserData" in data:
        data["UserData"] = parse_user_data(data["UserData"])
        check_user_data(data["UserData"], "InvalidUserData.Malformed")
    if source := call.params.get("SourceVersion"):
        inherited = call.ec2_backend._get_template_from_args({**call.params, "Version": source})
        call.params["LaunchTemplateData"] = inherited.data | data
    return original(call)


@mend(LaunchTemplates)
def describe_launch_templates(original: Original, call: Any) -> Any:
    """With their tags of now. moto shows those that they were created with."""
    for template in call.ec2_backend.launch_templates.values():
        template.tags = template.get_tags()
    return original(call)
