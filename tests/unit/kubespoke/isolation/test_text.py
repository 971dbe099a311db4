from dataclasses import replace

from kubespoke.cli.verify_text import render
from kubespoke.operations.isolation.report import Case, Cause, Report, Standing
from tests.unit.kubespoke.isolation import tampering


def test_a_small_fleet_is_told_in_words(account):
    assert render(account.report()).splitlines()[:7] == [
        "FROM \\ TO  alpha     beta",
        "alpha      -         isolated",
        "beta       isolated  -",
        "",
        "CLUSTER  HUB TO API  HUB TO ETCD  INTO HUB",
        "alpha    reachable   closed       closed",
        "beta     reachable   closed       closed",
    ]


def test_a_hundred_spokes_take_a_line_each_and_one_cause_takes_three():
    names = [f"c{number:02}" for number in range(100)]
    cause = Cause("turn-around", "It turns.", "Stop it.")
    matrix = {a: {b: "open" for b in names if b != a} for a in names}
    cases = [Case(cause, "isolation", a, b, "open", ("all",)) for a in names for b in matrix[a]]
    clusters = dict.fromkeys(names, Standing(vpc="vpc-1", in_fleet_file=True))
    report = Report(fleet="big", matrix=matrix, clusters=clusters, findings={cause: cases})
    lines = render(report).splitlines()
    assert lines[2].startswith("  2 c01    O OOOOOOOO OOOOOOOOOO ")
    assert lines[-5:-2] == [
        "1. It turns.",
        "   c00, c01, c02 and 97 more -> c00, c01, c02 and 97 more: open on all",
        "   Fix: Stop it.",
    ]
    assert max(map(len, lines)) <= 120
    assert len(lines) < 115


def test_a_tag_cannot_write_to_the_terminal(account):
    culprit = tampering.peering(account, "alpha", "beta")
    account.snapshot = replace(account.snapshot, names={culprit: "\x1b[2J[red]\n"})
    assert r"pcx-1 (\x1b[2J[red]\n)" in render(account.report())
