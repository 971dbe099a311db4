import signal

import pytest
from typer.testing import CliRunner

from infra.errors import BadInputError
from infra.fleet import load_fleet
from kubespoke.cli import app
from kubespoke.operations.rollout.waves import choose
from tests.fleets import DEMO


@pytest.fixture(autouse=True)
def _own_signals(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rollout --only gamma", "no cluster gamma; choose from alpha, beta"),
        ("rollout --rollback gamma", "no cluster gamma"),
        ("rollout --until 3", "no wave 3; choose from 1, 2"),
        ("rollout --only alpha --until 1", "alpha is in wave 2, after --until 1"),
        ("rollout --rollback beta --keep", "--rollback takes one cluster"),
        ("rollout --soak 10", "write 0 to 24h, such as 10m or 2h"),
        ("rollout --soak 25h", "write 0 to 24h"),
        ("plan gamma", "no stack gamma; choose from hub, alpha, beta, alpha.addons"),
        ("destroy alpha --confirm beta", "'beta' is not alpha, so nothing was removed"),
    ],
)
def test_bad_input_is_refused_before_aws_is_asked(arguments, message):
    with pytest.raises(BadInputError, match=message):
        CliRunner().invoke(app, [*arguments.split(), "-f", str(DEMO)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("only", "until", "waves"),
    [
        ((), None, [(1, ["beta"]), (2, ["alpha"])]),
        ((), 1, [(1, ["beta"])]),
        (("alpha", "alpha"), None, [(2, ["alpha"])]),
    ],
)
def test_waves_are_chosen_in_order(only, until, waves):
    assert list(choose(load_fleet(DEMO), only, until).items()) == waves
