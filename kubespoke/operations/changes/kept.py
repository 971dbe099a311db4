"""What a new company rule leaves as it was, since AWS could apply it only by replacing things."""

import json
from collections.abc import Iterator, Mapping

from infra.plan.company import CompanyRules
from kubespoke.operations.changes.effect import Effect
from kubespoke.operations.changes.steps import Values
from kubespoke.operations.phrases import some


def kept(rules: CompanyRules, before: str | None, saved: Mapping[str, Values]) -> Iterator[Effect]:
    """`before` are the cluster's deployed settings, and `saved` its resources' inputs."""
    was = json.loads(before or "{}")

    def differing(kind: str, key: str, wanted: object, default: object = None) -> str:
        found = (urn for urn, inputs in saved.items() if inputs.get(key, default) != wanted)
        return some(sorted(urn.split("::", 3)[3] for urn in found if f"${kind}::" in urn))

    if saved and was.get("kms_key") != rules.kms_key:
        volumes = differing("aws:ebs/volume:Volume", "kmsKeyId", rules.kms_key)
        yield Effect(
            "encryption-kept",
            f"these keep their encryption: {f'the volumes of {volumes}, ' if volumes else ''}"
            "the root disks of running etcd hosts and nodes, and objects that are already stored",
        )
    path_changed = (was.get("iam") or {}).get("path", "/") != rules.iam_path
    if path_changed and (roles := differing("aws:iam/role:Role", "path", rules.iam_path, "/")):
        yield Effect("path-kept", f"these roles and their profiles keep their IAM path: {roles}")
