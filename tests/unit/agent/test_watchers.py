import json
from collections import Counter

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from agent.api.watchers import LONGEST_WATCH, MAX_USERS, Watches, metric
from agent.metrics import registry_of


def line(id_, user, stage="ResponseStarted", resource="endpoints", verb="watch"):
    event = {
        "auditID": id_,
        "stage": stage,
        "verb": verb,
        "user": {"username": user},
        "objectRef": {"resource": resource},
        "stageTimestamp": "1970-01-01T00:00:00.000000Z",
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.log"


def append(log, *lines):
    with log.open("a") as file:
        file.writelines(lines)


def test_only_open_watches_on_endpoints_count_and_not_those_of_kubernetes_itself(log):
    watches = Watches(log)
    assert watches.by_user(0) == {}
    append(log, line("1", "old"), line("2", "old"), line("3", "system:kube-controller-manager"))
    append(log, line("4", "new", resource="endpointslices"), line("5", "once", verb="list"))
    append(log, line("6", "system:node:i-1"), line("7", "system:node:i-2"))
    assert watches.by_user(0) == {"old": 2, "system:nodes": 2}
    append(log, line("1", "old", "ResponseComplete"))
    assert watches.by_user(0)["old"] == 1
    assert watches.by_user(LONGEST_WATCH) == {}


def test_no_line_is_lost_to_a_rotation_a_slow_writer_or_a_crash(log):
    watches, slow = Watches(log), line("1", "a")
    append(log, line("0", "cut")[:-5] + "\n", slow[:30])
    assert watches.by_user(0) == {}
    append(log, slow[30:])
    log.rename(log.with_suffix(".old"))
    append(log, line("2", "b"))
    assert watches.by_user(0) == {"a": 1, "b": 1}


def test_names_stay_text_and_only_the_busiest_users_are_served():
    odd = 'a"} 1\n\\'
    counts = Counter({odd: 9} | dict.fromkeys(map(str, range(2 * MAX_USERS)), 1))
    text = generate_latest(registry_of(lambda: [metric(counts)])).decode()
    [family] = text_string_to_metric_families(text)
    assert (family.samples[0].labels, len(family.samples)) == ({"user": odd}, MAX_USERS)
