"""kubespoke as a user installs it: in an environment of its own, with no checkout and no lock."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleets import ROOT
from tests.unit.test_packaging import PACKAGES

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")


def run(*argv, cwd):
    return subprocess.check_output(argv, cwd=cwd, text=True)


def wheel(directory):
    run(UV, "build", "--quiet", "--wheel", "--out-dir", directory, cwd=ROOT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    """A repository of the files as they are now, committed or not."""
    git = ("git", f"--work-tree={ROOT}", f"--git-dir={directory / '.git'}")
    author = ("-c", "user.name=drill", "-c", "user.email=drill@example.com")
    run("git", "init", "--quiet", directory, cwd=ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *author, "commit", "--quiet", "--no-gpg-sign", "--message=All", cwd=ROOT)
    return f"git+{directory.as_uri()}"


def shipped(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {
        path.relative_to(root): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installation_deploys_the_project_that_init_wrote(empty, tmp_path, source):
    environment, project = tmp_path / "environment", tmp_path / "research"
    run(UV, "venv", "--quiet", "--python", sys.executable, environment, cwd=tmp_path)
    install = ("pip", "install", "--quiet", "--python", environment)
    run(UV, *install, source(tmp_path / "source"), cwd=tmp_path)
    shutil.rmtree(tmp_path / "source")
    assert shipped(next(environment.glob("lib/*/site-packages"))) == shipped(ROOT)

    kubespoke = environment / "bin/kubespoke"
    run(kubespoke, "init", project, cwd=tmp_path)
    assert json.loads(run(kubespoke, "check", "--json", cwd=project))["ok"]
    shutil.copy(ROOT / "examples/own-resources/__main__.py", project)

    empty.program, empty.cwd = kubespoke, project
    empty.run("up", "--no-hosts", "--build", seconds=3600)  # `init` names upstream's binaries
    where = empty.operator("python", "-c", "import kubespoke; print(kubespoke.__file__)")
    assert Path(where.strip()).is_relative_to(environment)
    assert len(empty.tagged("instances", cluster="alpha", role="etcd")) == 3
    subscriptions = empty.aws("sns", "list_subscriptions")["Subscriptions"]
    assert "oncall@example.com" in [each["Endpoint"] for each in subscriptions]
