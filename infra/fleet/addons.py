"""The keys of a cluster that shape its add-ons and its watch cache."""

import re
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from infra.fleet import values
from infra.fleet.section import Section
from infra.fleet.values import DNS_LABEL, MayBeBlank
from infra.plan.sizing import MAX_NODES

_SUBDOMAIN = rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*"
_RESOURCE = re.compile(r"(?=.{1,253}$)[a-z][a-z0-9]*(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


def _named(pattern: str, kind: str, example: str) -> PlainValidator:
    refusal = f"is not {kind}; write one in lower case, such as {example}"
    return PlainValidator(values.like(pattern, refusal))


_Action = Literal["refuse", "warn"]
_Role = Literal["view", "edit", "admin", "none"]
_Priority = Literal["low", "normal", "high"]
_Nodes = Annotated[int, values.number(0, MAX_NODES)]

Namespace = Annotated[str, _named(DNS_LABEL, "a namespace's name", "vision")]
ServiceAccount = Annotated[str, _named(_SUBDOMAIN, "a service account's name", "fluent-bit")]
DaemonSet = Annotated[
    str, _named(f"{DNS_LABEL}/{_SUBDOMAIN}", "a namespace and a name", "logging/fluent-bit")
]
_NAMESPACES = TypeAdapter(tuple[Namespace, ...])


class Group(Section):
    role: Annotated[_Role, values.choice(_Role)] = "edit"
    """One of Kubernetes' own ClusterRoles, or `none` for RBAC of your own."""
    namespaces: tuple[Namespace, ...] = ("default",)
    """Where the group has that role. They are created."""
    quota: MayBeBlank[dict[str, _Nodes]] = Field(default_factory=dict)
    """[The nodes that are its own](teams.md#quotas), as `POOL: NODES`."""
    borrow: values.Switch = True
    """Whether it may use the nodes that other teams leave idle, until they want them."""
    max_priority: Annotated[_Priority, values.choice(_Priority)] | None = None
    """The highest priority in its namespaces. By default `normal` where any group has a quota."""

    @property
    def runs_work(self) -> bool:
        return bool(self.quota) or self.role in ("edit", "admin")


class Addons(Section):
    metrics_server: values.Switch = True
    """For `kubectl top` and HorizontalPodAutoscalers."""
    ebs_csi: values.Switch = True
    """[EBS volumes for PersistentVolumeClaims](addons.md#volumes)."""
    dcgm_exporter: values.Switch = True
    """[GPU metrics](addons.md#gpu-metrics), on GPU pools."""
    load_balancer_controller: values.Switch = False
    """[Internal NLBs and ALBs for Services and Ingresses](addons.md#load-balancers)."""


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
    PlainSerializer(lambda namespaces: namespaces or "all"),
]


class Cache(Section):
    enabled: values.Switch | None = None
    """By default, from 2,500 `max_nodes` on, and with any `resources`."""
    resources: values.MayBeBlank[dict[_Resource, _Scope]] = Field(default_factory=dict)
    """What it serves to every pod, each with a list of namespaces or `all`."""
    replicas: Annotated[int, values.number(1, 20)] | None = None
    """How many hosts serve it. By default, one for each 2,500 `max_nodes`, and at least 2."""
    instance_type: values.InstanceType = "m7i.large"
    """Their type."""
