"""Admission policies. They run inside the API server, so no webhook has to be up for them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from infra.plan.manifests import Manifest, manifest

_API = "admissionregistration.k8s.io/v1"

CONTAINERS = (
    "variables.pod.?containers.orValue([]) + variables.pod.?initContainers.orValue([])"
    " + variables.pod.?ephemeralContainers.orValue([])"
)
"""In CEL, given a pod's spec as the variable `pod`."""


BY_STATEFUL_SET = (
    "request.userInfo.username == 'system:serviceaccount:kube-system:statefulset-controller'"
)


def has_label(of: str, label: str) -> str:
    """In CEL, of an object or a pod template."""
    return f"({literal(label)} in {of}.?metadata.?labels.orValue({{}}))"


def literal(value: object) -> str:
    """Text, and lists and maps of it, in CEL."""
    return json.dumps(value, ensure_ascii=False)


def writes(group: str, *resources: str, operations: Iterable[str] = ("CREATE", "UPDATE")) -> Any:
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "operations": list(operations),
        "resources": list(resources),
    }


def check(expression: str, message: str) -> Manifest:
    """Both are CEL."""
    return {"expression": expression, "messageExpression": message, "reason": "Forbidden"}


def never(violations: Mapping[str, str], *, before: str, after: str) -> tuple[str, Manifest]:
    """The variable `violations`, and one check that names them all: the API reports only one.

    Each is a condition in CEL, with its words. `before` and `after` are CEL.
    """
    found = " + ".join(f"({each} ? [{literal(words)}] : [])" for each, words in violations.items())
    message = f"{before} + variables.violations.join('; ') + {after}"
    return found, check("size(variables.violations) == 0", message)


def policy(
    name: str,
    rules: Iterable[Manifest],
    checks: Iterable[Manifest],
    *,
    when: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    against: tuple[str, str] | None = None,
    labelled: str | None = None,
    namespaces: Manifest | None = None,
    refuse: bool = True,
    fail_open: bool = False,
) -> list[Manifest]:
    """A policy and its binding.

    With `against`, an API version and a kind, the checks run once for each such object in the
    request's namespace, which they see as `params`. `labelled` narrows those to one label.
    `namespaces` is a requirement on the labels of the request's namespace.
    """
    spec: Manifest = {
        "failurePolicy": "Ignore" if fail_open else "Fail",
        "matchConstraints": {"resourceRules": list(rules)},
        "validations": list(checks),
    }
    if namespaces:
        spec["matchConstraints"]["namespaceSelector"] = {"matchExpressions": [namespaces]}
    for key, named in (("matchConditions", when), ("variables", variables)):
        if named:
            spec[key] = [{"name": each, "expression": text} for each, text in named.items()]
    actions = ["Deny"] if refuse else ["Warn", "Audit"]
    bound: Manifest = {"policyName": name, "validationActions": actions}
    if against:
        spec["paramKind"] = {"apiVersion": against[0], "kind": against[1]}
        selector = (
            {"matchExpressions": [{"key": labelled, "operator": "Exists"}]} if labelled else {}
        )
        bound["paramRef"] = {"selector": selector, "parameterNotFoundAction": "Allow"}
    return [
        manifest(_API, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(_API, "ValidatingAdmissionPolicyBinding", name, spec=bound),
    ]
