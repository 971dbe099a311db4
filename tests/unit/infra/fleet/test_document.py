import pytest

from infra.fleet.document import parse


def test_scalars_stay_as_they_were_typed():
    node, _ = parse("{a: 1.30, b: 010, c: no, d: 1e3, 007: 2024-01-02, null: 'null', e: x:1}")
    assert node.plain() == {
        "a": "1.30",
        "b": "010",
        "c": "no",
        "d": "1e3",
        "007": "2024-01-02",
        "null": "null",
        "e": "x:1",
    }


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    node, problems = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert (node.plain()["c"], problems) == ({"x": "3", "y": "1", "z": "2"}, [])


def test_a_repeated_key_names_both_lines(file):
    assert file.beta("max_nodes: 20").problem() == (
        "fleet.yaml:18 clusters.beta.max_nodes: max_nodes is repeated from line 17; keep one"
    )


def _chain(first, link, length):
    lines = [f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}" for n in range(1, length)]
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (_chain("[x]", "[*, *, *, *, *, *, *, *, *]", 12), "grows too large"),
        (_chain("{x: y}", "{<<: [*, *, *, *, *, *, *, *, *]}", 12), "grows too large"),
        (_chain("x" * 500_000, "[*, *, *, *]", 4), "grows too large"),
        (_chain("[x]", "[*]", 2000), "nests more than 20 levels"),
        ("a: " + "[" * 200_000, "nests more than 20 levels"),
        ("a: &a {b: *a}", "*a refers to itself or to nothing"),
        ("a: &a x\nb: &a [*a]", "*a refers to itself or to nothing"),
        ("a: *b", "*b refers to itself or to nothing"),
        ("a: b\n---\nc: d", ":3: a second YAML document"),
        ("a:\n\tb: c", ":2: not valid YAML"),
        ("%YAML 1.3\n---\na: b", "has a bad %YAML line"),
        ('a: "\\U99999999"', "\\U escape"),
        ("[a]: b", "a key is not text"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_cannot_be_a_fleet_is_refused_in_one_line(file, text, cause):
    assert cause in file.problem(text.encode())


def test_a_tag_is_never_silently_dropped(file):
    assert "!Ref is a YAML tag" in file.beta("wave: !Ref 2").problem()


def test_only_mappings_can_be_merged(file):
    assert "<< merges only mappings" in file.beta("<<: text").problem()
