"""Pulumi's `ResourceProvider` service, for any `kubernetes:GROUP/VERSION:Kind`."""

from importlib.metadata import version
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

from infra.errors import KubespokeError
from sandbox.plugins.kubernetes.changes import as_live, differences, is_on, replaces
from sandbox.plugins.kubernetes.cluster import Cluster, describe
from sandbox.plugins.kubernetes.readiness import annotation, wait_until_gone, wait_until_ready
from sandbox.plugins.properties import Properties, decode, encode, format_path, secret_keys
from sandbox.plugins.serving import PartialFailureError

# ruff: noqa: N802 - gRPC names the methods


class KubernetesProvider(provider_pb2_grpc.ResourceProviderServicer):
    _settings: Properties
    _cluster: Cluster

    def GetPluginInfo(self, request: Empty, context: Any) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=version("pulumi-kubernetes"))

    def CheckConfig(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        return pb.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        old, new = decode(request.olds), decode(request.news)
        identified = "clusterIdentifier" in old and "clusterIdentifier" in new
        telling = ["clusterIdentifier"] if identified else ["kubeconfig", "context", "cluster"]
        if moved := [key for key in telling if old.get(key) != new.get(key)]:
            return pb.DiffResponse(changes=pb.DiffResponse.DIFF_SOME, diffs=moved, replaces=moved)
        return pb.DiffResponse()  # the engine then compares the settings itself

    def Configure(self, request: pb.ConfigureRequest, context: Any) -> pb.ConfigureResponse:
        self._settings = decode(request.args)
        self._cluster = Cluster(self._settings)
        return pb.ConfigureResponse(acceptSecrets=True)

    def Check(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        wanted = decode(request.news)
        metadata = wanted.setdefault("metadata", {})
        if "name" not in metadata:
            made_up = f"{request.urn.split('::', 3)[3]}-{request.randomSeed.hex()[:8]}"
            metadata["name"] = decode(request.olds).get("metadata", {}).get("name", made_up)
        return pb.CheckResponse(inputs=_guarded(wanted, request.news))

    def Diff(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        old, new = decode(request.old_inputs), decode(request.news)
        found = dict(differences(old, new))
        replacing = [path for path in found if replaces(new["kind"], path, self._settings)]
        return pb.DiffResponse(
            changes=pb.DiffResponse.DIFF_SOME if found else pb.DiffResponse.DIFF_NONE,
            diffs=sorted({str(path[0]) for path in found}),
            replaces=sorted({str(path[0]) for path in replacing}),
            deleteBeforeReplace=bool(replacing) and _identifier(old) == _identifier(new),
            hasDetailedDiff=True,
            detailedDiff={
                format_path(path): pb.PropertyDiff(
                    kind=pb.PropertyDiff.Kind.Value(kind + "_REPLACE" * (path in replacing))
                )
                for path, kind in found.items()
            },
        )

    def Create(self, request: pb.CreateRequest, context: Any) -> pb.CreateResponse:
        wanted = decode(request.properties)
        if not is_on(self._settings, "upsertExistingObjects") and self._cluster.get(wanted):
            raise KubespokeError(f"{describe(wanted)} already exists")
        live = self._apply(request.properties)
        return pb.CreateResponse(
            id=_identifier(live), properties=_guarded(live, request.properties)
        )

    def Update(self, request: pb.UpdateRequest, context: Any) -> pb.UpdateResponse:
        return pb.UpdateResponse(properties=_guarded(self._apply(request.news), request.news))

    def Read(self, request: pb.ReadRequest, context: Any) -> pb.ReadResponse:
        if not (inputs := decode(request.inputs)):
            raise KubespokeError("the sandbox's kubernetes plugin cannot import or get an object")
        if (live := self._cluster.get(inputs)) is None:
            return pb.ReadResponse()
        return pb.ReadResponse(
            id=request.id,
            properties=_guarded(live, request.inputs),
            inputs=_guarded(as_live(inputs, live), request.inputs),
        )

    def Delete(self, request: pb.DeleteRequest, context: Any) -> Empty:
        live = decode(request.properties)
        self._cluster.delete(live)
        wait_until_gone(self._cluster, live)
        return Empty()

    def Cancel(self, request: Empty, context: Any) -> Empty:
        return Empty()

    def _apply(self, inputs: Struct) -> Properties:
        wanted = decode(inputs)
        force = is_on(self._settings, "enablePatchForce") or annotation(wanted, "patchForce")
        live = self._cluster.apply(wanted, force=force in (True, "true"))
        try:
            return wait_until_ready(self._cluster, live)
        except KubespokeError as error:
            raise PartialFailureError(
                pb.ErrorResourceInitFailed(
                    id=_identifier(live),
                    properties=_guarded(live, inputs),
                    inputs=inputs,
                    reasons=[str(error)],
                )
            ) from error


def _identifier(found: Properties) -> str:
    return "/".join(filter(None, map(found["metadata"].get, ("namespace", "name"))))


def _guarded(found: Properties, inputs: Struct) -> Struct:
    """Keeps secret what came as a secret, and a Secret's content."""
    content = {"data", "stringData"} if found["kind"] == "Secret" else set()
    metadata = {key: value for key, value in found["metadata"].items() if key != "managedFields"}
    return encode(found | {"metadata": metadata}, secret_keys(inputs) | content)
