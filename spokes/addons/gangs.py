"""Coscheduling's PodGroup kind, who may use it, and the API's rules for gangs."""

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import READ, Manifest, binding, cluster_role, manifest, rule, user
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, HELD_LABEL, NATIVE_API
from spokes.addons.admission import check, has_label, literal, policy, writes

_GROUP, _VERSION = COSCHEDULING_API.split("/")

_WRITE = ("create", "update", "patch", "delete", "deletecollection")


def objects(plan: ClusterPlan) -> list[Manifest]:
    if not plan.gang_scheduling:
        return []
    native = _hold("native-gang", NATIVE_API) if plan.native_gangs else []
    return [_pod_groups(), *_rights(), *_no_preemption(), *_hold("gang", COSCHEDULING_API), *native]


def _pod_groups() -> Manifest:
    def field(kind: str, description: str, **more: object) -> Manifest:
        return {"type": kind, "description": description, **more}

    seconds = {"format": "int32"}
    count = seconds | {"minimum": 1, "default": 1}
    # One value that the scheduler cannot parse would stop it from reading any group.
    quantity = {
        "x-kubernetes-int-or-string": True,
        "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$",
    }
    spec = {
        "minMember": field("integer", "No pod is bound until this many fit.", **count),
        "minResources": field("object", "What must be free first.", additionalProperties=quantity),
        "scheduleTimeoutSeconds": field("integer", "How long reservations are kept.", **seconds),
    }
    schema = field(
        "object",
        f"Pods that start together. They name it in their label {GANG_LABEL}.",
        properties={
            "spec": {"type": "object", "default": {}, "properties": spec},
            # Other tools send an empty one. As a subresource that nobody may write, it is dropped.
            "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        },
    )
    version = {
        "name": _VERSION,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": "Members", "type": "integer", "jsonPath": ".spec.minMember"},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    }
    names = {
        "kind": "PodGroup",
        "plural": "podgroups",
        "singular": "podgroup",
        "shortNames": ["pg", "pgs"],
    }
    return manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"podgroups.{_GROUP}",
        spec={"group": _GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    )


def _rights() -> list[Manifest]:
    reader, editor = "kubespoke:gang-reader", "kubespoke:gang-editor"
    part_of = "rbac.authorization.k8s.io/aggregate-to"
    return [
        cluster_role(reader, rule(_GROUP, ["podgroups"], READ), labels={f"{part_of}-view": "true"}),
        cluster_role(
            editor, rule(_GROUP, ["podgroups"], _WRITE), labels={f"{part_of}-edit": "true"}
        ),
        binding(reader, reader, [user("system:kube-scheduler")]),
    ]


def _no_preemption() -> list[Manifest]:
    """One evicted pod stops a whole job. Coscheduling would even evict in vain."""
    message = (
        "a gang's pods may not preempt others; use a priority class with "
        "preemptionPolicy: Never, such as low, normal or high"
    )
    return policy(
        "kubespoke-gang-preemption",
        [writes("", "pods", operations=["CREATE"])],
        [check("object.spec.?preemptionPolicy.orValue('') == 'Never'", literal(message))],
        when={"in-a-gang": f"{literal(GANG_LABEL)} in object.metadata.?labels.orValue({{}})"},
    )


def _hold(name: str, api: str) -> list[Manifest]:
    """The job controller marks the PodGroups that a ResourceQuota has stopped short."""
    message = "its gang waits until the namespace's ResourceQuota has room for all of it"
    own = f"object.metadata.labels[{literal(GANG_LABEL)}] == params.metadata.name"
    return policy(
        f"kubespoke-{name}-quota",
        [writes("", "pods", operations=["CREATE"])],
        [check(f"!({own})", literal(message))],
        when={"in-a-gang": has_label("object", GANG_LABEL)},
        against=(api, "PodGroup"),
        labelled=HELD_LABEL,
        fail_open=True,  # an API server is some seconds late to know a new kind
    )
