"""The keys of a cluster's watch cache."""

import re
from typing import Annotated, Literal

from pydantic import Field, PlainValidator, TypeAdapter, ValidationError

from infra.fleet import values
from infra.fleet.addons import Namespace
from infra.fleet.section import Section

_RESOURCE = re.compile(r"(?=.{1,253}$)[a-z][a-z0-9]*(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")
_NAMESPACES = TypeAdapter(tuple[Namespace, ...])


def _resource(value: object) -> str:
    if not _RESOURCE.fullmatch(name := values.text(value)):
        raise ValueError(
            "is not a resource; write its plural and group in lower case, "
            "such as configmaps or endpointslices.discovery.k8s.io"
        )
    if name == "secrets":
        raise ValueError("is never served, since every pod may read the cache; remove it")
    return name


def _namespaces(value: object) -> tuple[str, ...] | None:
    if isinstance(value, str) and value.strip().lower() == "all":
        return None
    try:
        if listed := _NAMESPACES.validate_python(value):
            return tuple(sorted(set(listed)))
    except ValidationError:
        pass
    raise ValueError("names no namespaces; write `all`, or a list such as [kube-system]")


_Resource = Annotated[str, PlainValidator(_resource)]
_Scope = Annotated[
    tuple[str, ...] | None,  # None stands for all
    PlainValidator(_namespaces, json_schema_input_type=Literal["all"] | tuple[Namespace, ...]),
]


class Cache(Section):
    resources: values.MayBeBlank[dict[_Resource, _Scope]] = Field(default_factory=dict)
    """What it serves, each with a list of namespaces or `all`. With none there is no cache."""
    replicas: Annotated[int, values.number(1, 20)] = 2
    """How many hosts serve it."""
    instance_type: values.InstanceType = "m7i.large"
    """Their type."""
