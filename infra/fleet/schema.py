"""The fleet file as a JSON Schema, from the model.

It knows keys, kinds of value and bounds, in their usual spelling. All else is left to the loader.
"""

import json
import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from infra.fleet.model import Fleet

Schema = dict[str, Any]

SCHEMA_TITLE = "kubespoke's fleet file"

_DEFAULTS = "Any cluster key. Merged key by key, and a cluster's own value wins."
_LINK = re.compile(r"\[([^]]+)\]\([^)]+\)")


class _Generator(GenerateJsonSchema):
    def function_plain_schema(self, schema: Any) -> Schema:
        # The loader reads text as it was typed, where an editor sees `007` as a number.
        return super().function_plain_schema(schema) or {"type": ["string", "number", "boolean"]}

    def nullable_schema(self, schema: Any) -> Schema:
        """None stands for a key that is left out. One that is left blank is refused."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Schema:
        described = super().default_schema(schema)
        if described.get("default") in (None, []) or "$ref" in described:
            described.pop("default", None)
        return described

    def dict_schema(self, schema: Any) -> Schema:
        return super().dict_schema(schema) | {"type": ["object", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value


def model_schema() -> Schema:
    """With the descriptions' links into the manual, and all that a whole cluster requires."""
    schema = Fleet.model_json_schema(schema_generator=_Generator)
    keys = schema["properties"]
    keys["defaults"] = {"$ref": "#/$defs/Cluster", "description": _DEFAULTS}
    keys["clusters"] = keys.pop("clusters")
    for section in (schema, *schema["$defs"].values()):
        for key in section["properties"].values():
            key["description"] = " ".join(key["description"].split())
    return schema


def editor_schema() -> str:
    schema = model_schema()
    for name, section in schema["$defs"].items():
        if name != "Hub":  # any other section's keys may come from `defaults`
            section.pop("required", None)
            section["type"] = ["object", "null"]
    for section in (schema, *schema["$defs"].values()):
        for key in section["properties"].values():
            key["description"] = _LINK.sub(r"\1", key["description"])
    head = {"$schema": _Generator.schema_dialect, "title": SCHEMA_TITLE}
    return json.dumps(head | schema | head, indent=2) + "\n"
