import pytest

from infra.protocol.unit_failures import failed_units, last_error

KLOG = '{}0101 12:00:00.000000      17 run.go:72] "{}"'


def journal(*lines):
    entries = [{"source": "program", "message": line} for line in lines]
    return [*entries, {"source": "systemd", "message": "Failed with result 'exit-code'."}]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Error: unknown flag: --x", "Usage:"], "Error: unknown flag: --x"),
        ([KLOG.format("E", "old"), KLOG.format("E", "new"), KLOG.format("I", "bye")], '"new"'),
        (["panic: nil map", "goroutine 1", "main.go:3"], "panic: nil map"),
        (["fetching", "this host has no prefix"], "this host has no prefix"),
        ([], ""),
    ],
)
def test_a_units_own_most_severe_and_latest_line_is_its_reason(lines, expected):
    assert last_error(journal(*lines)) == expected


def test_units_that_are_stopped_or_have_restarted_have_failed():
    states = {"well": ("active", 0), "looping": ("active", 4), "stopped": ("inactive", 0)}
    states["kubespoke-boot"] = ("active", 2)
    units = [{"name": k, "state": state, "restarts": n} for k, (state, n) in states.items()]
    found = failed_units(lambda query: {"units": units, "journal": journal(f"I am {query.unit}")})
    assert list(map(str, found)) == [
        "looping has restarted 4 times: I am looping",
        "stopped is inactive: I am stopped",
    ]
