"""An instance's status checks."""

import time
from typing import Any

from moto.ec2.models.instances import Instance

from sandbox.cloud.mending import Original, mend
from sandbox.cloud.observations import OBSERVED


@mend(Instance)
def instance_status(original: Original, instance: Any) -> Any:
    if instance.is_running() and OBSERVED.is_impaired(instance.id, time.time()):
        return {"Status": "impaired", "Details": [{"Name": "reachability", "Status": "failed"}]}
    return original(instance)
