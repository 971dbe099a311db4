"""How each instance's latest request ended. A refused host has no channel to be asked itself."""

from collections import OrderedDict
from datetime import UTC, datetime

MAX_INSTANCES = 10_000
MAX_MESSAGE = 500


class Joins:
    def __init__(self) -> None:
        self.latest: OrderedDict[str, dict[str, str]] = OrderedDict()

    def note(self, instance_id: str, reason: str, message: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.latest[instance_id] = {"time": now, "reason": reason, "message": message[:MAX_MESSAGE]}
        self.latest.move_to_end(instance_id)
        if len(self.latest) > MAX_INSTANCES:
            self.latest.popitem(last=False)
