import re

import typer
from typer.testing import CliRunner

from kubespoke.cli import app
from kubespoke.cli.help import commands_of


def paths(command, *above):
    yield above
    for name, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from paths(each, *above, name)


def test_help_shows_no_python_type_and_no_braces():
    for path in paths(typer.main.get_command(app)):
        shown = CliRunner().invoke(app, [*path, "--help"]).output
        assert "Usage:" in shown
        assert re.findall(r"<[a-z|-]+>|[{}]|\[\[", shown) == [], path


def test_usage_names_what_is_optional_and_what_repeats():
    def usage(command):
        return re.search(
            r"Usage: .*\[OPTIONS\] (.*\S)", CliRunner().invoke(app, [command, "--help"]).output
        )[1]

    assert usage("scale") == "[CLUSTER] [POOL] [N]"
    assert usage("kubeconfig") == "[CLUSTER]..."
    assert usage("logs") == "HOST"


def test_every_argument_and_option_has_a_line():
    commands = (each for each in commands_of(typer.main.get_command(app)) if not each.hidden)
    assert [(c.name, p.name) for c in commands for p in c.params if not (p.help or p.hidden)] == []
