"""Carries out one task, as root: an order on standard input, its outcome on standard output."""

import importlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.host import Host
from agent.boot.renewal import reload_keys
from infra.errors import BadInputError, KubespokeError
from infra.protocol.channel import TAKE_UP_KEYS

Task = Callable[..., dict[str, Any] | None]
"""Takes the host and the order's arguments. It can always be run again."""

COMMON: dict[str, Task] = {TAKE_UP_KEYS: reload_keys}


def perform(host: Host, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """One of `COMMON`, or of the `TASKS` of `agent/<role>/tasks.py`, which take precedence."""
    module = f"agent.{host.spec.role}.tasks"
    own = importlib.import_module(module).TASKS if importlib.util.find_spec(module) else {}
    task: Task | None = (COMMON | own).get(name)
    advice = "use the kubespoke that launched it"
    if task is None:
        raise BadInputError(f"this host has no task {name[:80]!r}; {advice}")
    try:
        inspect.signature(task).bind(host, **arguments)
    except TypeError as error:
        raise BadInputError(f"this host cannot {name} like that ({error}); {advice}") from None
    return task(host, **arguments) or {}


def _outcome(order: dict[str, Any]) -> dict[str, Any]:
    try:
        with redirect_stdout(sys.stderr):
            host = Host.on_disk(Path(order["root"]), order["address"], order["instance"])
            return {"result": perform(host, order["task"], order["arguments"])}
    except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
        return {"error": str(error), "bad_input": isinstance(error, BadInputError)}


if __name__ == "__main__":
    print(json.dumps(_outcome(json.load(sys.stdin))))
