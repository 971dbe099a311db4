"""A job's pod on a simulated node. It follows real signals, and starts and stops in no time."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property

from infra.protocol.members import Progress


@dataclass(kw_only=True)
class SimulatedMember:
    namespace: str
    name: str
    uid: str
    node: str
    address: str
    started: dict[int, float] = field(default_factory=dict)
    """When each attempt began, by the monotonic clock."""
    state: Progress = field(default_factory=Progress)

    @cached_property
    def job(self) -> str:
        return f"{self.namespace}/{self.name.rpartition('-')[0]}"

    def run(self, attempt: int, addresses: list[str]) -> None:
        rank = int(self.name.rpartition("-")[2])
        if addresses[rank] == self.address and attempt not in self.started:
            self.started[attempt], self.state = time.monotonic(), Progress(attempt=attempt)

    def stop(self, attempt: int, grace: int) -> None:
        self.state = replace(self.progress(attempt, None), stopped=True)

    def exit(self, code: int) -> None:
        self.state = replace(self.state, exit_code=code, exited_at=time.time())

    def progress(self, attempt: int, hang_seconds: float | None) -> Progress:
        return self.state if self.state.attempt == attempt else Progress(attempt=attempt)
