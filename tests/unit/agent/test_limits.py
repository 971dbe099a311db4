from types import SimpleNamespace

import pytest

from agent.api.issuer import limits
from agent.api.issuer.checks import RefusalError


def test_the_total_rate_counts_every_key_and_starts_afresh_in_the_next_window(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(limits, "time", clock)
    gate = limits.Limits(rate=2, rate_per_key=2, concurrency=9)
    with gate.admit("a"), gate.admit("b"):
        clock.monotonic = lambda: 103
    with pytest.raises(RefusalError, match="at most 2 requests in 10 s; try again in 7 s"):
        gate.admit("c").__enter__()
    clock.monotonic = lambda: 110
    with gate.admit("c"), gate.admit("c"):
        pass
