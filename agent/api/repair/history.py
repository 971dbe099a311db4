"""The latest changes of nodes' states, kept in a ConfigMap."""

from agent.api.repair.seen import Node
from agent.kubernetes import ClusterApi
from infra.protocol.config_maps import CONFIG_MAPS
from infra.protocol.repair import (
    HISTORY,
    HISTORY_LENGTH,
    Event,
    Record,
    State,
    decode_history,
    encode_history,
)


class History:
    def __init__(self, api: ClusterApi) -> None:
        self.events: list[Event] = []
        self._api, self._unsaved = api, False

    async def load(self) -> bool:
        found = await self._api.if_there(HISTORY.path)
        self.events = decode_history(found) if found else []
        return True

    def note(self, node: Node, record: Record, now: float, *, had_work: bool) -> Event | None:
        """Not what every node goes through: its first test, its time as a spare, and its end."""
        fault = record.fault or node.record.fault
        scaled_in = record.state == State.GONE and not (node.record.fault or had_work)
        if record.state == node.record.state or not fault or scaled_in:
            return None
        event = Event(
            time=now,
            node=node.name,
            pool=node.pool,
            state=record.state,
            reason=fault.reason,
            message=fault.message if record.fault else "it has passed its test",
        )
        self.events, self._unsaved = [*self.events, event][-HISTORY_LENGTH:], True
        return event

    async def save(self) -> None:
        if not self._unsaved:
            return
        events = self.events
        await self._api.write(CONFIG_MAPS, encode_history(events))
        self._unsaved = self.events is not events
