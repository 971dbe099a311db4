"""A cluster's metrics and alerts, read as an operator would."""

import json
import time
from contextlib import contextmanager

from tests.waiting import eventually

FIRING = 'ALERTS{alertstate="firing"}'


def query(demo, cluster, expression):
    printed = demo.operator("kubespoke", "monitor", "query", cluster, expression, "--json")
    return json.loads(printed)["samples"]


def firing(demo, cluster, expression=FIRING):
    """The name of each alert, with its host if it has one."""
    labels = (sample["labels"] for sample in query(demo, cluster, expression))
    return {(each["alertname"], each.get("instance")) for each in labels}


@contextmanager
def alerting(demo, cluster, name, host=None):
    """Gives a function that waits for the alert, and checks that the fault has fired no other.

    Afterwards it waits for the alert to end.
    """
    before, start = firing(demo, cluster), time.monotonic()
    assert (name, host) not in before

    def fires_alone():
        eventually(lambda: (name, host) in firing(demo, cluster), seconds=120, interval=3)
        ever = f"max_over_time({FIRING}[{time.monotonic() - start:.0f}s])"
        fired = firing(demo, cluster, ever) - before
        assert fired == {(name, host)}, fired

    yield fires_alone
    eventually(lambda: (name, host) not in firing(demo, cluster), seconds=120, interval=3)
