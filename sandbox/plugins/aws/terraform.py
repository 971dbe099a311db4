"""terraform-provider-aws as a child process, spoken to in Terraform's plugin protocol 5."""

import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc
import msgpack
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from infra.errors import KubespokeError
from sandbox.plugins.properties import UNKNOWN

SERVICE = "tfplugin5.Provider"

# The provider never exits by itself. This shell kills it when our end of its input closes, which
# happens however this process ends.
WATCHDOG = '"$0" & exec >&-; read -r _; kill -9 $!; wait; rm -rf "$PLUGIN_UNIX_SOCKET_DIR"'

SETTINGS = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
    "AWS_EC2_METADATA_DISABLED": "true",
    # The provider's switch for replayed tests drops its fixed waits, 60 s for a load balancer.
    "VCR_MODE": "REPLAY_ONLY",
    "VCR_PATH": "unused",
    # Unless told otherwise, it formats a trace of every call.
    "TF_LOG_SDK": "off",
    "TF_LOG_PROVIDER_AWS": "off",
}


class Terraform:
    """Starts the provider on first use: the engine launches plugins that it never asks for work."""

    def __init__(self, binary: Path, environment: Mapping[str, str]) -> None:
        self.binary = binary
        endpoint = environment["AWS_ENDPOINT_URL"]
        self._environment = {
            **{name: value for name, value in environment.items() if name.startswith("AWS_")},
            **SETTINGS,
            # With the emulator as its proxy, the provider reaches nothing else, and needs no
            # lookup for S3 Control's `<account>.<endpoint>`.
            "HTTP_PROXY": endpoint,
            "HTTPS_PROXY": endpoint,
        }
        self._starting = threading.Lock()
        self._connection: tuple[grpc.Channel, Any] | None = None

    def call(self, method: str, **fields: Any) -> Any:
        with self._starting:
            self._connection = self._connection or self._connect(self._start())
        channel, service = self._connection
        signature = service.methods_by_name[method]
        request = GetMessageClass(signature.input_type)(**fields)
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            f"/{SERVICE}/{method}"
        )
        try:
            reply = send(request.SerializeToString())
        except grpc.RpcError as error:
            raise KubespokeError(f"{self.binary} failed in {method}: {error.details()}") from error
        return GetMessageClass(signature.output_type).FromString(reply)

    def _start(self) -> str:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, self.binary],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._environment | {"PLUGIN_UNIX_SOCKET_DIR": tempfile.mkdtemp(prefix="tf-")},
            start_new_session=True,  # the engine kills our process group, and would the watchdog
            text=True,
        )
        assert self._process.stdout
        match self._process.stdout.readline().split("|"):
            case [_, "5", "unix", socket, *_]:
                return socket
        raise KubespokeError(f"{self.binary} did not start; delete it to have it unpacked again")

    @staticmethod
    def _connect(socket: str) -> tuple[grpc.Channel, Any]:
        channel = grpc.insecure_channel(f"unix:{socket}", [("grpc.max_receive_message_length", -1)])
        pool: Any = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        return channel, pool.FindServiceByName(SERVICE)


def errors(response: Any) -> list[Any]:
    return [item for item in response.diagnostics if item.severity == item.ERROR]


def describe(diagnostic: Any) -> str:
    return ": ".join(filter(None, (diagnostic.summary, diagnostic.detail)))


def succeeded(response: Any) -> Any:
    if found := errors(response):
        raise KubespokeError("; ".join(map(describe, found)))
    return response


def steps(path: Any) -> list[str | int]:
    return [getattr(step, step.WhichOneof("selector")) for step in path.steps]


def pack(value: Any) -> dict[str, bytes]:
    """A `DynamicValue`, in which msgpack's extensions stand for what is unknown."""
    return {"msgpack": msgpack.packb(_mark_unknowns(value))}


def unpack(dynamic: Any) -> Any:
    return msgpack.unpackb(dynamic.msgpack or b"\xc0", ext_hook=lambda *_: UNKNOWN)


def _mark_unknowns(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mark_unknowns(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mark_unknowns(item) for item in value]
    return msgpack.ExtType(0, b"\0") if value == UNKNOWN else value
