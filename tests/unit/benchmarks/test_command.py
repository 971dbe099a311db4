"""The command, around a made-up part."""

import asyncio
import json
import resource
import signal
from asyncio import sslproto
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from benchmarks.loadtest import parts
from infra.errors import BadInputError, KubespokeError
from kubespoke.cli import app


@pytest.fixture
def bench(monkeypatch, tmp_path):
    async def tenths(trial):
        for size in trial.sizes:
            trial.rows.append({"nodes": size, "join_s": size / 10})
        trial.find("the last", trial.largest / 10, "s", 5)

    async def endless(trial):
        await tenths(trial)
        await asyncio.sleep(60)

    for measure in (tenths, endless):
        monkeypatch.setitem(parts.PARTS, measure.__name__, parts.Part(measure, {"join_s": "Joins"}))
    monkeypatch.setattr(parts, "_available_gib", lambda: 100)
    # The command changes these for its whole process.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)
    monkeypatch.setattr(sslproto.SSLProtocol, "max_size", sslproto.SSLProtocol.max_size)
    return lambda *words: CliRunner().invoke(app, ["sandbox", "bench", f"--out={tmp_path}", *words])


def test_a_part_leaves_its_rows_as_json_and_as_a_plot(bench, tmp_path):
    result = bench("tenths", "--nodes=40,10,40", "--json")
    record = json.loads((tmp_path / "tenths.json").read_text())
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"tenths": record})
    assert record["rows"] == [{"nodes": 10, "join_s": 1}, {"nodes": 40, "join_s": 4}]
    assert len(ElementTree.parse(tmp_path / "tenths.svg").findall(".//{*}circle")) == 2


def test_a_miss_exits_1(bench):
    result = bench("tenths", "--nodes=10,60")
    assert result.exit_code == 1
    assert result.stdout.splitlines()[:3] == [
        "nodes   10    60",
        "join_s  1.00  6.00",
        "MISS the last: 6.00 s (at most 5)",
    ]


@pytest.mark.parametrize(
    ("meter", "gib", "said"),
    [("_used_gib", 3, "over the limit of 2.0"), ("_available_gib", 1, "only 1.0 GiB")],
)
def test_it_stops_short_of_memory_and_keeps_what_it_has(
    bench, monkeypatch, tmp_path, meter, gib, said
):
    monkeypatch.setattr(parts, "_used_gib", lambda: 0)
    monkeypatch.setattr(parts, meter, lambda: gib)
    error = bench("endless", "--nodes=10", "--max-memory-gib=2").exception
    record = json.loads((tmp_path / "endless.json").read_text())
    assert isinstance(error, KubespokeError)
    assert said in str(error)
    assert (record["stopped"], len(record["rows"])) == (str(error), 1)


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("speed", "choose from scale, baseline"),
        ("--nodes=", "not a list of sizes"),
        ("--nodes=7,500k", "not a list of sizes"),
        ("--nodes=0", "from 5 to 15000"),
        ("--nodes=15001", "from 5 to 15000"),
        ("--out=/dev/null/results", "name another folder"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(bench, tmp_path, word, said):
    error = bench("tenths", "--nodes=10", word).exception
    assert isinstance(error, BadInputError)
    assert said in str(error)
    assert not list(tmp_path.iterdir())


def test_too_few_open_files_are_named_with_the_fix(bench, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 4096))
    assert "raise `ulimit -Hn`" in str(bench("tenths").exception)
