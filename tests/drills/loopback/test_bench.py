"""Each part of `kubespoke sandbox bench`, at a tiny size. It checks counts, and never times."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def rows_of(tmp_path):
    def run(part):
        program = Path(sys.executable).with_name("kubespoke")
        argv = [program, "sandbox", "bench", part, "--nodes=10,150", "--hold-seconds=3", "--json"]
        result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.stdout, result.stderr
        assert (tmp_path / f"bench-results/{part}.svg").exists()
        return json.loads(result.stdout)[part]["rows"]

    return run


def test_one_cluster_grows_through_the_sizes(rows_of):
    rows = rows_of("scale")
    assert [(row["nodes"], row["nodes_lost"]) for row in rows] == [(10, 0), (150, 0)]


def test_the_baseline_runs_beside_ours(rows_of):
    assert [row["settings"] for row in rows_of("baseline")] == ["kubespoke", "kubeadm"]


def test_nodes_hold_their_watches_with_the_cache_without_it_and_under_kubeadms_settings(rows_of):
    lost = {row["settings"]: row["nodes_lost"] for row in rows_of("nodes")}
    assert lost == {"kubespoke": 0, "no cache": 0, "kubeadm": 0}


def test_the_api_server_sends_least_through_the_cache(rows_of):
    whole, sliced, cached = rows_of("endpoints")
    assert whole["api_sent_mb"] == pytest.approx(whole["all_received_mb"], abs=0.5)
    # Each figure has about 0.1 MB of logs and writes to etcd, which is much at this size.
    assert cached["api_sent_mb"] < sliced["api_sent_mb"] / 2


def test_events_reach_the_main_store_only_without_their_own(rows_of):
    apart, together = rows_of("events")
    assert apart["main_store_writes"] < apart["events"] <= together["main_store_writes"]


def test_every_watcher_hears_every_change(rows_of):
    assert [row["events_lost"] for row in rows_of("watchers")] == [0] * 5


def test_every_node_joins(rows_of):
    assert [row["joined"] for row in rows_of("joins")] == [10, 150]
