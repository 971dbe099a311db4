import pytest

from infra.errors import BadInputError
from kubespoke.operations.clients.kubernetes import context_api


def test_a_missing_context_names_the_command_that_writes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(BadInputError, match="kubespoke kubeconfig alpha"), context_api("alpha"):
        pass
