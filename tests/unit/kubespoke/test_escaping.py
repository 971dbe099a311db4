import io

import pytest
from rich.console import Console

from infra.errors import KubespokeError
from kubespoke import cli
from kubespoke.cli.console import ConsoleReporter
from kubespoke.cli.escaping import escaped, escaped_output
from kubespoke.cli.table import table

STEERING = [
    "\x1b]52;c;aGk=\x07",
    "\x1b[2J",
    "\x9b2J",
    "\x1bP$q\x1b\\",
    "\x08\x00",
    "\u202e",
    "\ud800",
]


@pytest.mark.parametrize("text", STEERING, ids=ascii)
def test_no_way_of_printing_lets_a_code_through(text):
    console = Console(file=(noted := io.StringIO()))
    reporter = ConsoleReporter(console, status := console.status(""))
    reporter.note(text)
    reporter.done(text)
    reporter.progress(text)
    shown = (table({"A": "{a}"}, [{"a": text}]), escaped_output(text), str(status.status))
    for each in (*shown, noted.getvalue()):
        assert each.replace("\n", "").isprintable()
        assert escaped(text) in each


def test_a_cell_cannot_forge_a_row():
    assert table({"A": "{a}"}, [{"a": "é\nb\r"}]) == "A\né\\nb\\r"


def test_a_programs_output_keeps_its_colours_and_progress_bar():
    line = "\r\x1b[K\x1b[1;32m50%\x1b[0m\t█▌ \\n"
    assert escaped_output(line) == line


def test_an_error_that_quotes_a_pod_lets_no_code_through(monkeypatch, capsys):
    def fail():
        raise KubespokeError("refused:\n\x1b[2J")

    monkeypatch.setattr(cli, "app", fail)
    with pytest.raises(SystemExit):
        cli.main()
    assert capsys.readouterr().err == "refused:\n\\x1b[2J\n"
