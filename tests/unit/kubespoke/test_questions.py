"""The commands that stop their spinner to ask."""

from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from kubespoke.cli import app
from kubespoke.operations import destroy
from kubespoke.operations.etcd import restore, session


@pytest.mark.parametrize(
    ("typed", "said"), [("alpha\n", "is gone"), ("beta\n", "is not alpha"), ("", "--confirm alpha")]
)
def test_destroy_goes_on_only_if_the_name_is_typed(monkeypatch, typed, said):
    monkeypatch.setattr(destroy, "destroy", lambda _file, _name, _reporter, ask, **_: ask() or [])
    result = CliRunner().invoke(app, ["destroy", "alpha"], input=typed)
    assert "Type alpha to go on" in result.stderr
    assert said in str(result.exception or result.stdout)


@pytest.mark.parametrize(("typed", "code"), [("y\n", 0), ("n\n", 1)])
def test_an_etcd_command_goes_on_only_with_consent(monkeypatch, typed, code):
    @contextmanager
    def asking(_file, _cluster, _doing, _reporter, ask):
        yield ask

    monkeypatch.setattr(session, "etcd_session", asking)
    monkeypatch.setattr(restore, "reset_events", lambda ask: ask())
    result = CliRunner().invoke(app, ["etcd", "reset-events", "alpha"], input=typed)
    assert "Go on?" in result.stderr
    assert result.exit_code == code
