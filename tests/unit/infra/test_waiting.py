from types import SimpleNamespace

import pytest

from infra import waiting


@pytest.mark.parametrize(("seconds", "times"), [(0, [0]), (4, [0, 2, 4]), (5, [0, 2, 4, 6])])
def test_a_poll_starts_at_once_and_does_not_sleep_after_its_last_try(monkeypatch, seconds, times):
    slept = []
    monkeypatch.setattr(
        waiting, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append)
    )
    assert [sum(slept) for _ in waiting.poll(seconds, 2)] == times
    assert sum(slept) == times[-1]
