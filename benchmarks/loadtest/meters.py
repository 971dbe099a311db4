"""What a program has used, and what it says of itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from benchmarks.loadtest.machine import Machine
from infra.errors import KubespokeError


def cpu_seconds(machine: Machine, unit: str) -> float:
    times = psutil.Process(machine.processes[unit].pid).cpu_times()
    return float(times.user + times.system)


def resident_gib(machine: Machine, unit: str) -> float:
    return float(psutil.Process(machine.processes[unit].pid).memory_info().rss / 2**30)


def peak_resident_gib(machine: Machine, unit: str) -> float:
    """The most since it started, as the kernel recorded it. A sample could miss a short peak."""
    status = Path(f"/proc/{machine.processes[unit].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def bytes_written(machine: Machine, unit: str) -> int:
    """To sockets and files alike. The API server's own metric counts an event once, however many
    watchers get it."""
    return int(psutil.Process(machine.processes[unit].pid).io_counters().write_chars)


@dataclass(frozen=True)
class Metrics:
    text: str

    def total(self, name: str, **starts: str) -> float:
        """Of the series whose labels start so. A metric that has no series at all is an error."""
        if not (samples := list(self._samples(name))):
            raise KubespokeError(f"the server has no metric {name}; has a new version renamed it?")
        return _total(samples, starts)

    def answers(self, code: str) -> int:
        """How many requests the API server answered with a status that starts with `code`."""
        # One that it gave up on is in both, but only once its handler returns.
        given_up = _total(
            list(self._samples("apiserver_request_terminations_total")), {"code": code}
        )
        return round(max(self.total("apiserver_request_total", code=code), given_up))

    def _samples(self, name: str) -> Iterator[Sample]:
        # Parsing all of an API server's metrics would take seconds.
        lines = (
            each for each in self.text.splitlines() if each.startswith((name + " ", name + "{"))
        )
        for family in text_string_to_metric_families("\n".join(lines)):
            yield from family.samples


def _total(samples: list[Sample], starts: dict[str, str]) -> float:
    return sum(
        each.value
        for each in samples
        if all(each.labels.get(label, "").startswith(start) for label, start in starts.items())
    )
