import os
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from infra.errors import BadInputError
from kubespoke.operations.clients.credentials.kubeconfig import Access, default_path, merge

ALPHA = Access(context="alpha", entry="ours", cluster={"server": "https://a"}, user={"token": "1"})
THEIRS = """\
# my clusters
apiVersion: v1
kind: Config
current-context: home
clusters:
- name: home
  cluster: {server: "https://home"}
contexts:
- name: home
  context: {cluster: home, user: me}
users: null
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".kube/config"


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_new_file_is_private(path):
    merge(path, [ALPHA])
    context = {"name": "alpha", "context": {"cluster": "ours", "user": "ours/alpha"}}
    assert YAML().load(path)["contexts"] == [context]
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("saved", [THEIRS, "\ufeff" + THEIRS.replace("\n", "\r\n")])
def test_other_entries_comments_and_the_current_context_stay(path, saved):
    merge(written(path, saved.encode()), [ALPHA])
    assert set(THEIRS.splitlines()[:-1]) <= set(path.read_text().splitlines())
    assert [entry["name"] for entry in YAML().load(path)["contexts"]] == ["home", "alpha"]


def test_renewing_replaces_the_credential_and_keeps_the_chosen_namespace(path):
    merge(path, [ALPHA])
    path.write_text(path.read_text().replace("    user: ours", "    namespace: ml\n    user: ours"))
    merge(path, [replace(ALPHA, user={"token": "2"})])
    config = YAML().load(path)
    assert config["users"] == [{"name": "ours/alpha", "user": {"token": "2"}}]
    assert config["contexts"][0]["context"]["namespace"] == "ml"


def test_a_second_context_for_a_cluster_leaves_the_first_its_own_credential(path):
    merge(path, [ALPHA])
    merge(path, [replace(ALPHA, context="rescue", user={"token": "2"})])
    users = {entry["name"]: entry["user"]["token"] for entry in YAML().load(path)["users"]}
    assert users == {"ours/alpha": "1", "ours/rescue": "2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (THEIRS.replace("- name: home\n  context", "- name: alpha\n  context"), "--context"),
        ("users: [secret-key", "cannot be read as YAML"),
        ("- a list", "is not a kubeconfig"),
        ("contexts: 3", "is not a kubeconfig"),
        ("contexts: [{name: alpha, context: 3}]", "is not a kubeconfig"),
    ],
)
def test_a_file_that_cannot_take_the_context_is_left_as_it_is(path, content, message):
    with pytest.raises(BadInputError, match=message) as refusal:
        merge(written(path, content.encode()), [ALPHA])
    assert path.read_text() == content
    assert "secret-key" not in str(refusal.value)


def test_a_linked_file_stays_a_link(path, tmp_path):
    (link := tmp_path / "link").symlink_to(written(path, THEIRS.encode()))
    merge(link, [ALPHA])
    assert link.is_symlink()
    assert "ours" in path.read_text()


def test_of_several_files_the_first_that_exists_is_used(path, tmp_path, monkeypatch):
    listed = (tmp_path / "missing", written(path, b""), tmp_path / "last")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, listed)))
    assert default_path() == path


def test_only_a_regular_file_is_written_to(path, tmp_path, monkeypatch):
    """People list /dev/null, and root could replace it."""
    os.mkfifo(special := tmp_path / "special")
    monkeypatch.setenv("KUBECONFIG", f"{special}{os.pathsep}{path}")
    assert default_path() == path
    assert merge(None, [ALPHA]) == {"alpha": path}
    with pytest.raises(BadInputError, match="is not a regular file"):
        merge(special, [ALPHA])
    assert special.is_fifo()


def test_a_file_that_is_listed_under_two_names_is_one_file(path, tmp_path, monkeypatch):
    (link := tmp_path / "link").symlink_to(written(path, THEIRS.encode()))
    monkeypatch.setenv("KUBECONFIG", f"{link}{os.pathsep}{path}")
    assert merge(None, [ALPHA]) == {"alpha": link}
    assert [entry["name"] for entry in YAML().load(path)["contexts"]] == ["home", "alpha"]
