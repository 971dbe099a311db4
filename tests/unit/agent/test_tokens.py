from types import SimpleNamespace

import jwt
import pytest

from agent.node import tasks
from infra.errors import KubespokeError


@pytest.fixture
def node(tmp_path):
    """One pod, with a projected volume as the kubelet lays it out."""
    volume = tmp_path / "var/lib/kubelet/pods/uid-1/volumes/kubernetes.io~projected/api"
    (volume / "..2026").mkdir(parents=True)
    (volume / "..data").symlink_to("..2026")
    (volume / "..data/ca.crt").write_text("-----BEGIN CERTIFICATE-----\n")

    def give(key):
        token = jwt.encode({"sub": "pod" * 500}, None, "none", headers={"kid": key})
        (volume / "..data/token").write_text(token)

    give("old")
    return SimpleNamespace(path=lambda path: tmp_path / path.lstrip("/"), give=give)


def test_the_kubelet_restarts_only_while_a_pod_holds_a_token_of_the_leaving_key(node, monkeypatch):
    restarts = []
    monkeypatch.setattr(tasks, "run", lambda *argv: (restarts.append(argv), node.give("new")))
    assert [tasks.refresh_tokens(node, "old") for _ in range(2)] == [{"tokens": 1}, {"tokens": 0}]
    assert restarts == [("systemctl", "try-restart", "kubelet")]


def test_a_pod_that_keeps_its_token_is_named(node, monkeypatch):
    monkeypatch.setattr(tasks, "run", lambda *argv: None)
    monkeypatch.setattr(tasks, "REFRESH_SECONDS", -1)
    with pytest.raises(KubespokeError, match="uid-1 keeps its old token"):
        tasks.refresh_tokens(node, "old")
