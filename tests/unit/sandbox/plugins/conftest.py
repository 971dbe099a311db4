import pytest

from sandbox.plugins.aws.catalog import Type
from sandbox.plugins.aws.schema import object_shape
from sandbox.plugins.aws.sdk import SdkProperty

TEXT = {"type": "string"}
COMPUTED = {"type": "string", "computed": True, "settable": False}


@pytest.fixture
def host():
    """A made-up resource with one of each kind of property."""
    disk = {"size_gb": {"type": "number"}, "volume_id": COMPUTED}
    rule = {"port": {"type": "number"}, "rule_id": COMPUTED}
    members = {
        "id": COMPUTED,
        "arn": COMPUTED,
        "name": TEXT,
        "name_prefix": TEXT,
        "image_id": TEXT,
        "zone": TEXT | {"computed": True},
        "public": {"type": "bool"},
        "password": TEXT | {"sensitive": True},
        "tags": {"type": ["map", "string"]},
        "tags_all": {"type": ["map", "string"], "computed": True},
        "alias": {"type": ["list", "string"]},
        "root_disk": {"type": ["list", ["block", disk]], "block": True},
        "policy": {"type": ["set", ["block", rule]], "block": True},
    }
    sdk = [
        SdkProperty(name="aliases", is_list=True),
        SdkProperty(name="policies", is_list=True),
        SdkProperty(name="rootDisk"),
    ]
    return Type(name="aws_host", shape=object_shape(members, {item.name: item for item in sdk}))
