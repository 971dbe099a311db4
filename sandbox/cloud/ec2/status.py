"""An instance's status checks."""

import time
from typing import Any

from moto.ec2.models.instances import Instance

from sandbox.cloud.mending import Original, mend
from sandbox.cloud.observations import OBSERVED

STATUS_CHECK_SECONDS = 30
"""How long a host hangs before it counts as impaired. AWS takes some minutes."""


def is_impaired(instance: str, now: float) -> bool:
    return now >= OBSERVED.frozen_since.get(instance, now) + STATUS_CHECK_SECONDS


@mend(Instance)
def instance_status(original: Original, instance: Any) -> Any:
    if instance.is_running() and is_impaired(instance.id, time.time()):
        return {"Status": "impaired", "Details": [{"Name": "reachability", "Status": "failed"}]}
    return original(instance)
