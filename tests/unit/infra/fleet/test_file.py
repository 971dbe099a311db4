import codecs
from pathlib import Path

import pytest

from infra.errors import BadInputError
from infra.fleet import find_fleet_file, load_fleet
from infra.fleet.file import parse, read_text


def test_the_argument_beats_the_variable_which_beats_the_project(tmp_path, monkeypatch):
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    monkeypatch.chdir(inner)
    assert find_fleet_file() == inner / "fleet.yaml"
    (tmp_path / "Pulumi.yaml").touch()
    assert find_fleet_file() == tmp_path / "fleet.yaml"
    monkeypatch.setenv("KUBESPOKE_FLEET", "variable.yaml")
    assert find_fleet_file() == inner / "variable.yaml"
    assert find_fleet_file(Path("argument.yaml")) == inner / "argument.yaml"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"# a\N{NO-BREAK SPACE}comment\n{text}".encode(),
        lambda text: f"%YAML 1.2\n---\n{text}---\n".encode(),
    ],
)
def test_a_file_saved_another_way_reads_the_same(file, save):
    plain = file.load()
    assert file.load(save(file.text)) == plain
    assert file.load(read_text(Path("fleet.yaml")).encode()) == plain


@pytest.mark.parametrize("old", ["    max_nodes: 10", "max_nodes: 10", " 10\n", "  beta:"])
def test_a_no_break_space_is_named_at_its_line(file, old):
    line = file.text[: file.text.index(old)].count("\n") + 1
    problem = file.edit(old, old.replace(" ", "\N{NO-BREAK SPACE}")).problem()
    assert problem.startswith(f"fleet.yaml:{line}: has a no-break space")


def test_crlf_keeps_line_numbers(file):
    file.beta("wave: soon")
    assert file.problem(file.text.replace("\n", "\r\n").encode()).startswith("fleet.yaml:18 ")


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b"", "fleet.yaml: is empty;"),
        (b"# nothing\n", "fleet.yaml: is empty;"),
        (b"- a\n", "fleet.yaml: is not a fleet file"),
        (b"a: b\n# caf\xe9\n", "fleet.yaml:2: byte 0xe9 is not valid text; save the file as UTF-8"),
        (b"\x7fELF\x00\x01", "fleet.yaml:1: '\\x7f' is a control character;"),
        ("# ééé\ra\r\x01".encode("utf-16"), "fleet.yaml:3: '\\x01' is a control character;"),
        ("a: b".encode("utf-16-le"), "fleet.yaml:1: '\\x00' is a control character; save"),
        (b"#" * 1_000_001, "fleet.yaml: is over 1 MB;"),
    ],
    ids=["empty", "comment", "list", "latin-1", "binary", "control", "no-bom", "large"],
)
def test_what_is_no_fleet_file_is_refused_in_one_line(file, data, start):
    assert file.problem(data).startswith(start)


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), (".", "cannot be read")])
def test_a_file_that_cannot_be_opened_is_bad_input(tmp_path, name, cause):
    with pytest.raises(BadInputError, match=cause):
        load_fleet(tmp_path / name)


def test_scalars_stay_as_they_were_typed():
    document = parse(
        b"{a: 1.30, b: 010, c: no, d: 1e3, 007: 2024-01-02, null: 'null', e: x:1, f: https://x?y}"
    )
    assert document.root.plain() == {
        "a": "1.30",
        "b": "010",
        "c": "no",
        "d": "1e3",
        "007": "2024-01-02",
        "null": "null",
        "e": "x:1",
        "f": "https://x?y",
    }


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    document = parse(b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert (document.root.plain()["c"], document.problems) == ({"x": "3", "y": "1", "z": "2"}, ())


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
