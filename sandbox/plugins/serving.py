"""What the Pulumi engine expects of a plugin's process."""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from pulumi.runtime.proto import provider_pb2, provider_pb2_grpc, status_pb2

from infra.errors import KubespokeError

# Steps mostly wait for AWS, and one that waits must not hold up the rest.
WORKERS = 64


def serve(provider: provider_pb2_grpc.ResourceProviderServicer) -> NoReturn:
    """Prints the port, and serves until the engine kills this process or is gone itself."""
    engine = os.getppid()
    # On Ctrl-C the engine lets running steps finish, so that their results reach the state.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    server = grpc.server(
        ThreadPoolExecutor(WORKERS),
        interceptors=[_PlainErrors()],
        options=[("grpc.max_receive_message_length", -1)],
    )
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    while os.getppid() == engine:
        time.sleep(0.5)
    os._exit(1)  # a normal exit would wait for the workers


class PartialFailureError(KubespokeError):
    """A step failed, but its resource exists. The engine keeps it in the state."""

    def __init__(self, detail: provider_pb2.ErrorResourceInitFailed) -> None:
        super().__init__("; ".join(detail.reasons))
        self.status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(self))
        self.status.details.add().Pack(detail)


class _PlainErrors(grpc.ServerInterceptor):
    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None or handler.unary_unary is None:
            return handler

        def answer(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                return handler.unary_unary(request, context)
            except KubespokeError as error:
                if isinstance(error, PartialFailureError):
                    status = error.status.SerializeToString()
                    context.set_trailing_metadata((("grpc-status-details-bin", status),))
                context.abort(grpc.StatusCode.UNKNOWN, str(error))

        return handler._replace(unary_unary=answer)
