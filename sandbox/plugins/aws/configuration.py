"""The provider's own settings."""

import json
from typing import Any

from sandbox.plugins.aws.schema import Shape
from sandbox.plugins.aws.values import PropertyError, to_terraform
from sandbox.plugins.properties import UNKNOWN, Properties

ENGINE_KEYS = ("version", "pluginDownloadURL")

SANDBOX_DEFAULTS = {
    "s3UsePathStyle": True,
    # The usual 25 would hide an emulator that is down behind an hour of waiting.
    "maxRetries": 3,
}


def terraform_settings(shape: Shape, inputs: Properties) -> Any:
    settings = {key: value for key, value in inputs.items() if key not in ENGINE_KEYS}
    for item in shape.fields.values():
        value = settings.get(item.name)
        # The SDK sends every setting that is not a string as JSON.
        if item.shape.kind != "string" and isinstance(value, str) and value != UNKNOWN:
            try:
                settings[item.name] = json.loads(value)
            except ValueError:
                raise PropertyError((item.name,), "expected JSON") from None
    return to_terraform(shape, SANDBOX_DEFAULTS | settings)


def moves_region(old: Properties, new: Properties) -> bool:
    return "region" in old and "region" in new and old["region"] != new["region"]
