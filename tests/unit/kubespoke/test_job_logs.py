import pytest
from kubernetes.client import ApiException

from infra.protocol import job_logs
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import LAUNCHER_VARIABLE, STATUS_ANNOTATION, State, Status
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.jobs import logs

RUNNING = Status(state=State.RUNNING, attempt=1)


def log(*seconds):
    """A second that ends in 0 starts an attempt."""

    def text(n):
        return f"line {n}" if n % 10 else f"[kubespoke: attempt {n // 10}]"

    return "".join(f"2026-01-01T00:00:{n:02}.000000000Z {text(n)}\n" for n in seconds)


def kept(attempt, *seconds, whole=True):
    value = job_logs.encode(job_logs.lines_of(log(*seconds)), 1000, whole=whole)
    return {job_logs.kept_name("j", attempt): {"binaryData": {"0": value}}}


class Polls:
    """An API that shows the next of these at each poll: a status, the live log and those kept."""

    def __init__(self, *moments):
        self._moments = iter(moments)

    def if_there(self, method, where):
        if "configmaps" in where:
            return self._kept.get(where.rpartition("/")[2])
        status, self._live, self._kept = next(self._moments)
        about = dict.fromkeys(("namespace", "name", "uid", "resourceVersion"), "j")
        about |= {"labels": {JOB_LABEL: "j"}, "annotations": {STATUS_ANNOTATION: status.encode()}}
        pod = {"containers": [{"env": [{"name": LAUNCHER_VARIABLE, "value": "mpi"}]}]}
        return {"metadata": about, "spec": {"replicas": 2, "template": {"spec": pod}}}

    def raw(self, *request, sinceTime="", **query):  # noqa: N803
        if self._live is None:
            raise ApiException(503, "Service Unavailable")
        return "".join(each for each in self._live.splitlines(True) if each >= sinceTime).encode()


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(logs, "_POLL_SECONDS", 0)


def test_following_gives_each_line_once_across_an_outage_restarts_and_the_end():
    copies = kept(1, 12, 13, whole=False) | kept(2, 21, 22) | kept(3, 31, 32)
    api = Polls(
        (RUNNING, log(10, 11, 12), {}),
        (RUNNING, None, {}),
        (Status(state=State.RUNNING, attempt=2), log(10, 11, 12, 13, 14, 20, 21), copies),
        (Status(state=State.RUNNING, attempt=3), log(30, 31), copies),  # in another pod
        (Status(state=State.SUCCEEDED, attempt=3), "", copies),
    )
    seen = list(logs.lines(api, "default", "j", follow=True))
    assert seen == [(n // 10, f"line {n}") for n in (11, 12, 13, 14, 21, 22, 31, 32)]


def test_every_gap_is_marked_and_logs_of_format_1_stay_readable():
    copies = {"j-logs": {"data": {"1": log(11)}}} | kept(2, 22, whole=False)
    api = Polls((Status(state=State.RUNNING, attempt=4), log(45), copies))
    assert list(logs.lines(api, "default", "j", follow=False)) == [
        (1, "line 11"),
        (2, job_logs.CUT),
        (2, "line 22"),
        (3, logs.NOT_KEPT),
        (4, job_logs.CUT),
        (4, "line 45"),
    ]


def test_a_copy_keeps_the_end_even_of_one_endless_line():
    stamp = "2026-01-01T00:00:00.000000000Z"
    value = job_logs.encode([(stamp, "early"), (stamp, "é" * 1000 + "end")], 100, whole=True)
    [mark, line] = job_logs.decode({"binaryData": {"0": value}}, 0)
    assert (mark[1], line[1]) == (job_logs.CUT, "é" * 33 + "end")


def test_following_gives_up_on_an_api_that_stays_down():
    with pytest.raises(UnavailableError, match="cannot read the log of j"):
        list(logs.lines(Polls(*[(RUNNING, None, {})] * 100), "default", "j", follow=True))
