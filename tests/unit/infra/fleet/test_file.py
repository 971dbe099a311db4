import codecs
from pathlib import Path

import pytest

from infra.errors import BadInputError
from infra.fleet import find_fleet_file, load_fleet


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
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: f"%YAML 1.2\n---\n{text}---\n".encode(),
    ],
)
def test_a_file_saved_another_way_reads_the_same(file, save):
    assert file.load(save(file.text)) == file.load()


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
        (b"#" * 1_000_001, "fleet.yaml: is over 1 MB;"),
    ],
    ids=["empty", "comment", "list", "latin-1", "binary", "large"],
)
def test_what_is_no_fleet_file_is_refused_in_one_line(file, data, start):
    assert file.problem(data).startswith(start)


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), (".", "cannot be read")])
def test_a_file_that_cannot_be_opened_is_bad_input(tmp_path, name, cause):
    with pytest.raises(BadInputError, match=cause):
        load_fleet(tmp_path / name)
