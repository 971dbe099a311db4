"""The keys of a cluster that shape its add-ons. docs/addons.md says what each one means."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from infra.fleet import values
from infra.fleet.section import Section

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*"


def _named(pattern: str, kind: str, example: str) -> PlainValidator:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, typed := values.text(value)):
            raise ValueError(f"is not {kind}; write one in lower case, such as {example}")
        return typed

    return PlainValidator(read)


_Action = Literal["refuse", "warn"]
_Role = Literal["view", "edit", "admin", "none"]

Namespace = Annotated[str, _named(_LABEL, "a namespace's name", "vision")]
ServiceAccount = Annotated[str, _named(_SUBDOMAIN, "a service account's name", "fluent-bit")]
DaemonSet = Annotated[
    str, _named(f"{_LABEL}/{_SUBDOMAIN}", "a namespace and a name", "logging/fluent-bit")
]


class Group(Section):
    role: Annotated[_Role, values._choice(_Role)] = "edit"
    namespaces: tuple[Namespace, ...] = ("default",)


class GuardRails(Section):
    daemonset_credentials: Annotated[_Action, values._choice(_Action)] = "refuse"
    exempt_daemonsets: Annotated[
        dict[DaemonSet, ServiceAccount],
        BeforeValidator(lambda value: {} if value is None else value),
    ] = Field(default_factory=dict)
    system_namespaces: tuple[Namespace, ...] = ()
    legacy_endpoints: values.Switch = True
