"""Starts tasks: the work that needs root, AWS or time. The channel itself has none of them.

They run one at a time, each in a transient unit, so an operator who is cut off leaves none half
done. An operator asks again until the task is over, since gateways drop a connection that idles.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from agent.channel.routes import Asked
from infra.errors import BadInputError, KubespokeError

UNIT = "kubespoke-task"
WAIT_SECONDS = 15
MAX_SECONDS = 3600
_REMEMBERED = 32


class Runner:
    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1)
        self._tasks: dict[str, Future[dict[str, Any]]] = {}

    def answer(self, asked: Asked) -> dict[str, Any]:
        shape = {"id": str, "instance": str, "task": str, "arguments": dict}
        if not all(isinstance(asked.data.get(key), kind) for key, kind in shape.items()):
            raise BadInputError(f"a task needs {', '.join(shape)}")
        if (task := self._tasks.get(asked.data["id"])) is None:
            task = self._tasks[asked.data["id"]] = self._worker.submit(self._run, asked)
            for old in list(self._tasks)[:-_REMEMBERED]:
                del self._tasks[old]
        if not wait([task], WAIT_SECONDS).done:
            return {"done": False}
        return {"done": True, "result": task.result()}

    def _run(self, asked: Asked) -> dict[str, Any]:
        # Through standard input, where systemd expands nothing.
        order = asked.data | {"root": str(asked.root), "address": asked.address}
        command = [
            *("systemd-run", "--quiet", "--pipe", "--collect", f"--unit={UNIT}"),
            f"--property=RuntimeMaxSec={MAX_SECONDS}",
            f"--setenv=PYTHONPATH={os.environ.get('PYTHONPATH', '')}",
            *(sys.executable, "-S", "-m", "agent.channel.task"),
        ]
        ran = subprocess.run(
            command, input=json.dumps(order), capture_output=True, text=True, check=False
        )
        print(ran.stderr, end="", flush=True)
        if not ran.stdout:
            cause = ran.stderr.strip().rpartition("\n")[2] or "it was killed"
            raise KubespokeError(f"{order['task']} failed: {cause}; `kubespoke logs` has more")
        outcome = json.loads(ran.stdout)
        if "error" in outcome:
            raise (BadInputError if outcome["bad_input"] else KubespokeError)(outcome["error"])
        return dict(outcome["result"])
