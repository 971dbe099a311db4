import time

import pytest

from benchmarks.loadtest.meters import Metrics
from benchmarks.loadtest.plans import as_kubeadm, has_events_etcd, plan_for, with_one_etcd
from benchmarks.loadtest.report import Figure, percentile
from benchmarks.loadtest.scale import Census
from benchmarks.loadtest.watchers import Tally, timing
from control_plane.api.configs import SCHEDULER
from control_plane.specs import render_specs
from infra.errors import KubespokeError
from sandbox.nodes import objects


def test_a_percentile_is_a_value_that_was_seen():
    values = range(200, 0, -1)
    assert [percentile(values, each) for each in (50, 99, 100)] == [100, 198, 200]
    assert percentile([7], 99) == 7


def test_only_a_figure_over_its_target_is_a_miss():
    figures = [Figure(name="n", value=1, unit="s", target=target) for target in (0, 1, None)]
    assert [figure.missed for figure in figures] == [True, False, False]
    assert str(figures[0]) == "MISS n: 1.00 s (at most 0)"


def test_answers_are_counted_by_status_even_if_their_handlers_still_run():
    metrics = Metrics(
        'apiserver_request_total{code="200",verb="GET"} 1e+06\n'
        'apiserver_request_total{code="429",verb="GET"} 3\n'
        'apiserver_request_total{code="500",verb="GET"} 1\n'
        'apiserver_request_total{code="503",verb="PUT"} 4\n'
        'apiserver_request_total_of_another_kind{code="500"} 9\n'
    )
    assert (metrics.answers("429"), metrics.answers("5")) == (3, 5)
    timeouts = 'apiserver_request_terminations_total{code="504"} 8\n'
    assert Metrics(metrics.text + timeouts).answers("5") == 8


def test_a_missing_metric_is_not_taken_for_zero():
    with pytest.raises(KubespokeError, match="no metric apiserver_request_total"):
        Metrics("up 1\n").answers("5")


def test_a_node_counts_once_untainted_and_stays_lost_after_it_returns():
    ready = objects.node("n", None) | {"spec": {}}
    tainted = ready | {"spec": {"taints": [{"key": "node.kubernetes.io/not-ready"}]}}
    silent = ready | {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    census, seen = Census(), []
    for node in (tainted, ready, silent, ready):
        census.change(node, gone=False)
        seen.append((len(census.schedulable), len(census.lost)))
    assert seen == [(0, 0), (1, 0), (1, 1), (1, 1)]


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_each_event_is_timed_once_however_it_is_cut(piece):
    stream = 3 * (b'2a\r\n{"object":{"data":{"sent":"%f"}}}\n\r\n' % (time.monotonic() - 100))
    delays = []
    read = timing(delays)
    for start in range(0, len(stream), piece):
        read(stream[start : start + piece])
    assert [delay > 99 for delay in delays] == [True] * 3


def test_an_event_in_several_chunks_is_counted_once_it_has_ended():
    tally, counts = Tally(), []
    for data in (b'5\r\n{"a":\r', b"\n2\r\n1}\r\n", b"1\r\n\n\r\n"):
        tally.read(data)
        counts.append(tally.events > 0)
    assert counts == [False, False, True]


def test_the_baseline_has_none_of_our_rates_and_one_etcd():
    ours = render_specs(plan_for(2500), "123456789012")[0]["api"]
    theirs = as_kubeadm(ours)
    for unit, flag in (
        ("kube-controller-manager", "kube-api-qps"),
        ("kube-apiserver", "max-requests-inflight"),
        ("kube-apiserver", "audit-log-path"),
    ):
        assert [flag in spec.units[unit].flags for spec in (ours, theirs)] == [True, False]
    assert ["qps" in spec.files[SCHEDULER] for spec in (ours, theirs)] == [True, False]
    separate = [has_events_etcd({"api": spec}) for spec in (ours, theirs, with_one_etcd(ours))]
    assert separate == [True, False, False]
