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
from agent.boot.renewal import take_up_keys
from infra.errors import BadInputError, KubespokeError
from infra.plan.spec import REFERENCES_FILE, HostSpec, References, read_versioned
from infra.protocol.channel import SPEC_FILE, TAKE_UP_KEYS

Task = Callable[..., dict[str, Any] | None]
"""Takes the host and the order's arguments. It can always be run again."""

COMMON: dict[str, Task] = {TAKE_UP_KEYS: take_up_keys}


def perform(host: Host, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """One of `COMMON`, or of the `TASKS` of `agent/<role>/tasks.py`."""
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


def _host(order: dict[str, Any]) -> Host:
    root = Path(order["root"])
    references, spec = (root / each.lstrip("/") for each in (REFERENCES_FILE, SPEC_FILE))
    return Host(
        references=References(**read_versioned(references.read_bytes(), 1, REFERENCES_FILE)),
        spec=HostSpec.decode(spec.read_bytes()),
        instance_id=order["instance"],
        address=order["address"],
        root=root,
    )


def _outcome(order: dict[str, Any]) -> dict[str, Any]:
    try:
        with redirect_stdout(sys.stderr):
            return {"result": perform(_host(order), order["task"], order["arguments"])}
    except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
        return {"error": str(error), "bad_input": isinstance(error, BadInputError)}


if __name__ == "__main__":
    print(json.dumps(_outcome(json.load(sys.stdin))))
