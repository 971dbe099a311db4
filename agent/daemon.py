"""How every daemon of the agent takes its flags, runs, logs and stops.

It needs only the standard library, so that a small daemon stays small. `agent.metrics` adds a
Prometheus endpoint, and `agent.serving` an HTTPS server.
"""

import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Coroutine
from typing import Any

from infra.errors import KubespokeError

LISTEN_FLAGS: dict[str, type] = {"address": str, "port": int}


def flags(description: str | None, /, **required: type) -> ArgumentParser:
    """A parser with these required flags. `probe_port=int` gives `--probe-port`."""
    parser = ArgumentParser(description=description)
    for name, kind in required.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, required=True)
    return parser


def run_daemon(
    main: Callable[[Namespace], Coroutine[Any, Any, None] | None], parser: ArgumentParser
) -> None:
    """Runs a plain or an async `main`. A failure exits with one line, and systemd restarts it."""
    try:
        if coroutine := main(parser.parse_args()):
            import asyncio  # megabytes, which a plain daemon is spared

            asyncio.run(coroutine)
    except KubespokeError as error:
        sys.exit(str(error))


def defer_sigterm() -> Callable[[float], bool]:
    """For a daemon that must finish its work. Call it before starting any thread.

    The result sleeps for up to that many seconds, and says whether SIGTERM has arrived.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    return lambda seconds: signal.sigtimedwait([signal.SIGTERM], seconds) is not None


def record(event: str, **details: Any) -> None:
    """One line of the journal. It is JSON, so that a caller's text cannot forge another."""
    print(json.dumps({"event": event, **details}), flush=True)
