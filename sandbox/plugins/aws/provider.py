"""Pulumi's `ResourceProvider` service. It only unpacks requests and packs answers."""

from importlib.metadata import version
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

from infra.errors import KubespokeError
from sandbox.plugins.aws.catalog import Catalog, Type
from sandbox.plugins.aws.configuration import moves_region, terraform_settings
from sandbox.plugins.aws.diff import with_drift
from sandbox.plugins.aws.naming import has_fixed_name, with_name
from sandbox.plugins.aws.resource import Outcome, Resource
from sandbox.plugins.aws.terraform import Terraform, pack, succeeded, unpack
from sandbox.plugins.aws.values import PropertyError, conceal, to_pulumi, to_terraform
from sandbox.plugins.properties import (
    Properties,
    decode,
    encode,
    format_path,
    ignore_changes,
    secret_keys,
)
from sandbox.plugins.serving import PartialFailureError

# ruff: noqa: N802 - gRPC names the methods


class AwsProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, terraform: Terraform, catalog: Catalog) -> None:
        self._terraform = terraform
        self._catalog = catalog

    def GetPluginInfo(self, request: Empty, context: Any) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=version("pulumi-aws"))

    def CheckConfig(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        try:
            terraform_settings(self._catalog.provider(), decode(request.news))
        except PropertyError as error:
            return pb.CheckResponse(failures=[_failure(error)])
        return pb.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        if moves_region(decode(request.olds), decode(request.news)):
            return pb.DiffResponse(
                changes=pb.DiffResponse.DIFF_SOME, diffs=["region"], replaces=["region"]
            )
        return pb.DiffResponse()  # the engine then compares the settings itself

    def Configure(self, request: pb.ConfigureRequest, context: Any) -> pb.ConfigureResponse:
        settings = terraform_settings(self._catalog.provider(), decode(request.args))
        succeeded(self._terraform.call("Configure", config=pack(settings)))
        return pb.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Invoke(self, request: pb.InvokeRequest, context: Any) -> pb.InvokeResponse:
        kind = self._catalog.data_source(request.tok)
        query = {
            "type_name": kind.name,
            "config": pack(to_terraform(kind.shape, decode(request.args))),
        }
        succeeded(self._terraform.call("ValidateDataSourceConfig", **query))
        reply = succeeded(self._terraform.call("ReadDataSource", **query))
        result = to_pulumi(kind.shape, unpack(reply.state))
        fields: dict[str, Any] = {"return": _guarded(kind, result, request.args)}
        return pb.InvokeResponse(**fields)

    def Check(self, request: pb.CheckRequest, context: Any) -> pb.CheckResponse:
        resource = self._resource(request.urn)
        name = request.urn.split("::", 3)[3]
        old, new = decode(request.olds), decode(request.news)
        try:
            new = with_name(resource.kind, name, old, new, request.randomSeed)
            problems = resource.validate(new)
        except PropertyError as error:
            problems = [error]
        return pb.CheckResponse(
            inputs=_guarded(resource.kind, new, request.news), failures=map(_failure, problems)
        )

    def Diff(self, request: pb.DiffRequest, context: Any) -> pb.DiffResponse:
        resource = self._resource(request.urn)
        state, inputs = decode(request.olds), decode(request.news)
        found = resource.diff(state, ignore_changes(state, inputs, request.ignoreChanges))
        replaces = sorted({str(change.path[0]) for change in found if change.replaces})
        return pb.DiffResponse(
            changes=pb.DiffResponse.DIFF_SOME if found else pb.DiffResponse.DIFF_NONE,
            diffs=sorted({str(change.path[0]) for change in found}),
            replaces=replaces,
            deleteBeforeReplace=bool(replaces) and has_fixed_name(resource.kind, inputs),
            hasDetailedDiff=True,
            detailedDiff={
                format_path(change.path): pb.PropertyDiff(
                    kind=pb.PropertyDiff.Kind.Value(
                        f"{change.kind}_REPLACE" if change.replaces else change.kind
                    )
                )
                for change in found
            },
        )

    def Create(self, request: pb.CreateRequest, context: Any) -> pb.CreateResponse:
        resource = self._resource(request.urn)
        step = resource.preview if request.preview else resource.apply
        outcome = step(None, decode(request.properties))
        outputs = _outputs(resource.kind, outcome, request.properties)
        identifier = "" if request.preview else _identifier(outcome.state or {})
        return pb.CreateResponse(id=identifier, properties=outputs)

    def Update(self, request: pb.UpdateRequest, context: Any) -> pb.UpdateResponse:
        resource = self._resource(request.urn)
        step = resource.preview if request.preview else resource.apply
        state = decode(request.olds)
        outcome = step(state, ignore_changes(state, decode(request.news), request.ignoreChanges))
        return pb.UpdateResponse(properties=_outputs(resource.kind, outcome, request.news))

    def Read(self, request: pb.ReadRequest, context: Any) -> pb.ReadResponse:
        resource = self._resource(request.urn)
        old, inputs = decode(request.properties), decode(request.inputs)
        refreshing = bool(inputs)  # an import or a `get` has only the id
        state = resource.read(old) if refreshing else resource.find(request.id)
        if state is None:
            return pb.ReadResponse()
        live = resource.inputs_of(state)
        if refreshing:
            inputs = with_drift(resource.kind.shape, inputs, resource.inputs_of(old), live)
        else:
            inputs = {key: value for key, value in live.items() if value}
        return pb.ReadResponse(
            id=_identifier(state),
            properties=_guarded(resource.kind, state, request.properties, request.inputs),
            inputs=_guarded(resource.kind, inputs, request.inputs),
        )

    def Delete(self, request: pb.DeleteRequest, context: Any) -> Empty:
        self._resource(request.urn).delete(decode(request.properties))
        return Empty()

    def Cancel(self, request: Empty, context: Any) -> Empty:
        return Empty()

    def _resource(self, urn: str) -> Resource:
        token = urn.split("::")[2].rpartition("$")[2]
        return Resource(terraform=self._terraform, kind=self._catalog.resource(token))


def _failure(error: PropertyError) -> pb.CheckFailure:
    return pb.CheckFailure(property=error.path, reason=error.reason)


def _identifier(state: Properties) -> str:
    # A few of the newest types have no id, and the engine needs one.
    return str(state.get("id") or state.get("arn") or "none")


def _guarded(kind: Type, values: Properties, *sources: Struct) -> Struct:
    """Keeps secret what came as a secret, and what the provider calls sensitive."""
    secret = secret_keys(*sources)
    if "tags" in secret:
        secret.add("tagsAll")
    return encode(conceal(kind.shape, values), secret)


def _outputs(kind: Type, outcome: Outcome, inputs: Struct) -> Struct:
    if outcome.state is None:
        raise KubespokeError("; ".join(outcome.problems) or "the resource vanished as it was made")
    outputs = _guarded(kind, outcome.state, inputs)
    if outcome.problems:
        raise PartialFailureError(
            pb.ErrorResourceInitFailed(
                id=_identifier(outcome.state),
                properties=outputs,
                inputs=inputs,
                reasons=outcome.problems,
            )
        )
    return outputs
