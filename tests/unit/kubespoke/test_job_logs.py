import pytest
from kubernetes.client import ApiException

from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import STATUS_ANNOTATION, State, Status
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.jobs import logs

RUNNING = Status(state=State.RUNNING)


def log(*seconds):
    return "".join(f"2026-01-01T00:00:{n:02}.000000000Z line {n}\n" for n in seconds)


class Polls:
    """An API that shows the next of these at each look: a status, the live log and those kept."""

    def __init__(self, *moments):
        self._moments = iter(moments)

    def if_there(self, method, where):
        if "configmaps" in where:
            return {"data": self._kept}
        status, self._live, self._kept = next(self._moments)
        about = dict.fromkeys(("namespace", "name", "uid", "resourceVersion"), "j")
        about |= {"labels": {JOB_LABEL: "j"}, "annotations": {STATUS_ANNOTATION: status.encode()}}
        return {"metadata": about, "spec": {"replicas": 2}}

    def raw(self, *request, **query):
        if self._live is None:
            raise ApiException(503, "Service Unavailable")
        return self._live.encode()


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(logs, "_POLL_SECONDS", 0)


def test_following_gives_each_line_once_across_an_outage_a_restart_and_the_end():
    kept = {"1": f"a cut line\n{log(2, 3, 4)}", "2": log(5, 6)}
    api = Polls(
        (RUNNING, log(1, 2), {}),
        (RUNNING, None, {}),
        (RUNNING, log(2, 3), {}),
        (Status(state=State.RUNNING, failures=1), log(5), {"1": kept["1"]}),
        (Status(state=State.SUCCEEDED, failures=1), "", kept),
    )
    seen = list(logs.lines(api, "default", "j", follow=True))
    assert seen == [(1 if n < 5 else 2, f"line {n}") for n in range(1, 7)]


def test_following_gives_up_on_an_api_that_stays_down():
    with pytest.raises(UnavailableError, match="cannot read the log of j"):
        list(logs.lines(Polls(*[(RUNNING, None, {})] * 100), "default", "j", follow=True))
