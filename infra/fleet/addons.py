"""The keys of a cluster that shape its add-ons."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from infra.fleet import values
from infra.fleet.section import Section
from infra.fleet.values import DNS_LABEL, MayBeBlank

_SUBDOMAIN = rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*"


def _named(pattern: str, kind: str, example: str) -> PlainValidator:
    refusal = f"is not {kind}; write one in lower case, such as {example}"
    return PlainValidator(values.like(pattern, refusal))


_Action = Literal["refuse", "warn"]
_Role = Literal["view", "edit", "admin", "none"]

Namespace = Annotated[str, _named(DNS_LABEL, "a namespace's name", "vision")]
ServiceAccount = Annotated[str, _named(_SUBDOMAIN, "a service account's name", "fluent-bit")]
DaemonSet = Annotated[
    str, _named(f"{DNS_LABEL}/{_SUBDOMAIN}", "a namespace and a name", "logging/fluent-bit")
]


class Group(Section):
    role: Annotated[_Role, values.choice(_Role)] = "edit"
    """One of Kubernetes' own ClusterRoles, or `none` for RBAC of your own."""
    namespaces: tuple[Namespace, ...] = ("default",)
    """Where the group has that role. They are created."""


class GuardRails(Section):
    daemonset_credentials: Annotated[_Action, values.choice(_Action)] = "refuse"
    """What becomes of a DaemonSet that has
    [an API credential](addons.md#daemonsets-get-no-api-credential)."""
    exempt_daemonsets: MayBeBlank[dict[DaemonSet, ServiceAccount]] = Field(default_factory=dict)
    """DaemonSets that may have one, as `NAMESPACE/NAME`, each with its service account."""
    system_namespaces: tuple[Namespace, ...] = ()
    """Where pods may [get into their node](addons.md#pods-stay-out-of-their-node), besides
    `kube-system`."""
    legacy_endpoints: values.Switch = True
    """Whether [Endpoints objects](addons.md#endpoints) are kept up."""
