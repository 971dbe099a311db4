"""Manifests as Pulumi resources."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pulumi
import pulumi_kubernetes

from infra.aws.component import Component
from infra.plan.manifests import Manifest
from spokes.addons.catalog import FOUNDATIONS

_IMMUTABLE = {"LocalQueue": "spec", "StorageClass": "parameters"}


class Addons(Component):
    def __init__(
        self, name: str, manifests: Iterable[Manifest], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("Addons", name, opts)
        foundations: list[pulumi.Resource] = []
        for each in manifests:
            if each["kind"] in FOUNDATIONS:
                foundations.append(register(each, self.child(retain_on_delete=True)))
            elif immutable := _IMMUTABLE.get(each["kind"]):
                anew = {"replace_on_changes": [immutable], "delete_before_replace": True}
                register(each, self.child(depends_on=foundations, **anew))
            else:
                register(each, self.child(depends_on=foundations))
        self.register_outputs({})


def register(manifest: Manifest, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
    """What the SDK's class for this kind would register. Those take seconds to import."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    metadata = manifest["metadata"]
    name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    kind = f"kubernetes:{group or 'core'}/{version}:{manifest['kind']}"
    if manifest["kind"] == "Secret" and "data" in manifest:
        manifest = manifest | {"data": pulumi.Output.secret(manifest["data"])}
        opts = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["data"]))
    return pulumi.CustomResource(kind, name, manifest, opts)


def create_provider(cluster_id: str, kubeconfig: Mapping[str, Any]) -> pulumi.ProviderResource:
    return pulumi_kubernetes.Provider(
        "kubernetes",
        kubeconfig=json.dumps(kubeconfig),
        context=kubeconfig["current-context"],
        # Without it, a changed kubeconfig replaces the provider, and so every object.
        cluster_identifier=cluster_id,
        # Or a variable in someone's shell could make Pulumi forget an unreachable cluster.
        delete_unreachable=False,
        skip_update_unreachable=False,
        enable_server_side_apply=True,
        # An `up` undoes edits by hand, and takes a retained namespace back.
        enable_patch_force=True,
        upsert_existing_objects=True,
        # Or a new Corefile would delete the ConfigMap from under running pods.
        enable_config_map_mutable=True,
    )
