"""Takes turns at some goals until they are reached, and gives up on one that is stuck."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from infra.errors import KubespokeError
from kubespoke.operations.clients.https import HubUnreachableError, UnavailableError

LOOK_SECONDS = 5.0
BUSY_SECONDS = 30.0
"""Between looks at all pods, while only they are in the way. That can last for days."""

State = Literal["done", "acted", "waiting", "stalled", "busy"]


@dataclass(frozen=True)
class Turn:
    state: State
    """`waiting` follows an act whose effect takes time. `stalled` uses up patience."""
    message: str
    ready: int = 0


def pursue(
    goals: Sequence[Callable[[], Turn]],
    note: Callable[[str], None],
    *,
    patience: float,
    outwait_pods: bool = True,
) -> list[Turn]:
    """Gives each goal's last turn."""
    last: dict[int, Turn] = {}
    most_ready = dict.fromkeys(range(len(goals)), 0)
    moved = dict.fromkeys(range(len(goals)), time.monotonic())
    final = {"done"} if outwait_pods else {"done", "busy"}
    while True:
        for index in list(moved):
            turn = _take(goals[index], first=index not in last)
            if turn.state == "stalled" and turn.ready <= most_ready[index]:
                if time.monotonic() - moved[index] > patience:
                    raise KubespokeError(
                        f"gave up after {patience:g} s without progress: {turn.message}; "
                        "`kubespoke status` shows why, and running this again goes on from here"
                    )
            else:
                moved[index], most_ready[index] = time.monotonic(), turn.ready
            if turn.state not in ("acted", "waiting") and turn != last.get(index):
                note(turn.message)
            last[index] = turn
            if turn.state in final:
                del moved[index]
        if not (states := {last[index].state for index in moved}):
            return list(last.values())
        if "acted" not in states:
            time.sleep(BUSY_SECONDS if states == {"busy"} else LOOK_SECONDS)


def _take(goal: Callable[[], Turn], *, first: bool) -> Turn:
    try:
        return goal()
    except UnavailableError as error:
        if first and isinstance(error, HubUnreachableError):
            raise  # the VPN is off, which no waiting mends
        return Turn("stalled", f"paused: {error}")
