"""Values between Pulumi's form and Terraform's."""

import contextlib
import json
from typing import Any

from infra.errors import KubespokeError
from sandbox.plugins.aws.schema import Field, Shape
from sandbox.plugins.properties import UNKNOWN, Path, as_secret, format_path


class PropertyError(KubespokeError):
    def __init__(self, path: Path, reason: str) -> None:
        self.path, self.reason = format_path(path), reason
        super().__init__(f"{self.path}: {reason}")


def to_terraform(shape: Shape, value: Any, path: Path = ()) -> Any:
    if value is None or value == UNKNOWN or shape.kind == "dynamic":
        return value
    match shape.kind, value, shape.element:
        case "object", dict(), _:
            names = {item.name for item in shape.fields.values()}
            for key in value:
                # Keys such as `__defaults` are bookkeeping between the plugin and the engine.
                if key not in names and value[key] is not None and not key.startswith("__"):
                    raise PropertyError((*path, key), "terraform-provider-aws has no such property")
            return {
                name: _field_to_terraform(item, value.get(item.name), (*path, item.name))
                for name, item in shape.fields.items()
            }
        case "map", dict(), Shape() as element:
            return {key: to_terraform(element, item, (*path, key)) for key, item in value.items()}
        case "list" | "set", list(), Shape() as element:
            return [to_terraform(element, item, (*path, at)) for at, item in enumerate(value)]
    return _scalar(shape.kind, value, path)


def _field_to_terraform(item: Field, value: Any, path: Path) -> Any:
    if value is None and item.block:
        return {"list": [], "set": [], "map": {}}.get(item.shape.kind)
    converted = to_terraform(item.pulumi_shape, value, path)
    return [converted] if item.flattened and value not in (None, UNKNOWN) else converted


def _scalar(kind: str, value: Any, path: Path) -> Any:
    """Converts as Terraform does: a template's version is a number here and a string there."""
    if kind == "string" and isinstance(value, str | int | float):
        return value if isinstance(value, str) else json.dumps(value)
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if (kind, type(value)) in (("bool", bool), ("number", int), ("number", float)):
        return value
    # The value may be a secret, so the message leaves it out.
    raise PropertyError(path, f"expected {'an' if kind == 'object' else 'a'} {kind}")


def to_pulumi(shape: Shape, value: Any, *, inputs_only: bool = False) -> Any:
    if value is None or value == UNKNOWN:
        return value
    if shape.kind == "object":
        found = {}
        for name, item in shape.fields.items():
            converted = to_pulumi(item.shape, value.get(name), inputs_only=inputs_only)
            if item.flattened and isinstance(converted, list):
                converted = converted[0] if converted else None
            if converted is not None and (item.settable or not inputs_only):
                found[item.name] = converted
        return found
    if shape.element is None:
        return value
    if shape.kind == "map":
        return {
            key: to_pulumi(shape.element, item, inputs_only=inputs_only)
            for key, item in value.items()
        }
    return [to_pulumi(shape.element, item, inputs_only=inputs_only) for item in value]


def conceal(shape: Shape, value: Any) -> Any:
    """A value in Pulumi's form, with whatever the provider calls sensitive made a secret."""
    if isinstance(value, list) and shape.element:
        return [conceal(shape.element, item) for item in value]
    if isinstance(value, dict) and shape.kind == "object":
        return value | {
            item.name: as_secret(inner) if item.sensitive else conceal(item.pulumi_shape, inner)
            for item in shape.fields.values()
            if (inner := value.get(item.name)) is not None
        }
    return value
