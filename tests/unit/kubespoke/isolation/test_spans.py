from hypothesis import given, settings
from hypothesis import strategies as st

from kubespoke.operations.isolation.spans import EVERYTHING, Spans, port_names, ports

numbers = st.sets(st.integers(0, 24))


def spans(members):
    return Spans.of((number, number + 1) for number in members)


@settings(derandomize=True, deadline=None)
@given(numbers, numbers)
def test_spans_behave_as_sets_do(a, b):
    assert spans(a) & spans(b) == spans(a & b)
    assert spans(a) | spans(b) == spans(a | b)
    assert spans(a) - spans(b) == spans(a - b)
    assert spans(a) | ~spans(a) == EVERYTHING


def test_ports_are_named_by_protocol():
    mixed = ports("6", 443, 443) | ports("udp", 1, 9) | ports("icmp", 8, -1) | ports("50")
    assert port_names(mixed) == ("icmp", "tcp/443", "udp/1-9", "protocol 50")
    assert port_names(mixed | ports("-1")) == ("all",)
