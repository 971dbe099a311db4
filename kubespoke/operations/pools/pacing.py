"""Takes turns at some goals until they are reached, and gives up on one that is stuck."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from infra.errors import KubespokeError
from kubespoke.operations.clients.https import HubUnreachableError, UnavailableError

POLL_SECONDS = 5.0
BUSY_SECONDS = 30.0
"""Between listings of all pods, while only they are in the way. That can last for days."""

State = Literal["done", "acted", "waiting", "stalled", "busy"]


@dataclass(frozen=True)
class Step:
    state: State
    """`waiting` follows an act whose effect takes time. `stalled` counts towards the timeout."""
    message: str
    ready: int = 0


def pursue(
    goals: Sequence[Callable[[], Step]],
    note: Callable[[str], None],
    *,
    timeout: float,
    outwait_pods: bool = True,
) -> list[Step]:
    """Gives each goal's last turn."""
    last: dict[int, Step] = {}
    most_ready = dict.fromkeys(range(len(goals)), 0)
    moved = dict.fromkeys(range(len(goals)), time.monotonic())
    final = {"done"} if outwait_pods else {"done", "busy"}
    while True:
        for index in list(moved):
            step = _take(goals[index], first=index not in last)
            if step.state == "stalled" and step.ready <= most_ready[index]:
                if time.monotonic() - moved[index] > timeout:
                    raise KubespokeError(
                        f"gave up after {timeout:g} s without progress: {step.message}; "
                        "`kubespoke status` shows why, and running this again goes on from here"
                    )
            else:
                moved[index], most_ready[index] = time.monotonic(), step.ready
            if step.state not in ("acted", "waiting") and step != last.get(index):
                note(step.message)
            last[index] = step
            if step.state in final:
                del moved[index]
        if not (states := {last[index].state for index in moved}):
            return list(last.values())
        if "acted" not in states:
            time.sleep(BUSY_SECONDS if states == {"busy"} else POLL_SECONDS)


def _take(goal: Callable[[], Step], *, first: bool) -> Step:
    try:
        return goal()
    except UnavailableError as error:
        if first and isinstance(error, HubUnreachableError):
            raise  # the VPN is off, which no waiting fixes
        return Step("stalled", f"paused: {error}")
