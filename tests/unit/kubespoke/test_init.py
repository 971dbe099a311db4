import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from infra.errors import BadInputError
from infra.fleet import load_fleet
from infra.fleet.schema import editor_schema
from kubespoke.cli.init import init
from kubespoke.operations.check import summarize
from kubespoke.operations.init import init_project, write_program
from tests.unit.mocks import deploy


@pytest.mark.parametrize(
    ("folder", "name"),
    [("ML_Research 2", "ml-research-2"), ("007", "007"), ("null", "null"), ("研究", "fleet")],
)
def test_a_new_project_is_valid_and_named_after_its_directory(tmp_path, capsys, folder, name):
    project = tmp_path / "new" / folder
    init(project)
    fleet, pulumi = load_fleet(project / "fleet.yaml"), YAML().load(project / "Pulumi.yaml")
    assert fleet.name == pulumi["name"] == name
    summary = summarize(fleet)
    chosen = [
        summary["clusters"]["alpha"][key] for key in ("kubernetes", "binaries", "etcd_version")
    ]
    assert chosen == ["1.37.3", "upstream", "3.6.18"]
    assert "placeholder" in summary["notes"][0]
    assert pulumi["runtime"]["options"] == {"virtualenv": ".venv", "toolchain": "pip"}
    assert (project / ".venv").readlink() == Path(sys.prefix)
    assert (project / "__main__.py").read_text() == "import kubespoke\n\nkubespoke.deploy()\n"
    assert "kubespoke check" in capsys.readouterr().out


def test_no_file_is_ever_overwritten(tmp_path):
    names = ["fleet.yaml", "fleet.schema.json", "Pulumi.yaml", "__main__.py", ".venv", ".gitignore"]
    for name in names:
        (tmp_path / name).write_text("mine")
    assert init_project(tmp_path) == dict.fromkeys(names, False)
    assert {(tmp_path / name).read_text() for name in names} == {"mine"}


def test_a_clone_gets_back_what_it_lacks_under_the_fleets_own_name(tmp_path):
    init_project(tmp_path / "research")
    clone = (tmp_path / "research").rename(tmp_path / "clone")
    (clone / ".venv").unlink()
    (clone / "Pulumi.yaml").unlink()
    assert [name for name, new in init_project(clone).items() if new] == ["Pulumi.yaml", ".venv"]
    assert YAML().load(clone / "Pulumi.yaml")["name"] == "research"


OLDER_PROJECT = """\
name: "007"  # mine
runtime:
  name: python
  options:
    virtualenv: .venv
"""


def test_an_older_project_gets_its_toolchain_pinned_by_init_and_by_the_program(
    tmp_path, monkeypatch
):
    init_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    for mend in (lambda: init_project(tmp_path), lambda: deploy("hub")):
        (tmp_path / "Pulumi.yaml").write_text(OLDER_PROJECT)
        mend()
        assert (tmp_path / "Pulumi.yaml").read_text() == f"{OLDER_PROJECT}    toolchain: pip\n"


def test_a_project_with_an_environment_of_its_own_keeps_its_toolchain(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / "Pulumi.yaml").write_text(OLDER_PROJECT)
    init_project(tmp_path)
    assert (tmp_path / "Pulumi.yaml").read_text() == OLDER_PROJECT


def test_editors_are_led_to_the_schema_which_follows_an_upgrade(tmp_path):
    init_project(tmp_path)
    modeline = (tmp_path / "fleet.yaml").read_text().splitlines()[0]
    schema = tmp_path / modeline.removeprefix("# yaml-language-server: $schema=")
    schema.write_text(schema.read_text().replace("max_nodes", "an_earlier_key"))
    assert [name for name, new in init_project(tmp_path).items() if new] == [schema.name]
    assert schema.read_text() == editor_schema()


def test_a_link_to_a_vanished_installation_is_mended(tmp_path):
    (tmp_path / ".venv").symlink_to(tmp_path / "gone")
    init_project(tmp_path)
    assert (tmp_path / ".venv").readlink() == Path(sys.prefix)


def test_a_file_in_the_directorys_place_is_bad_input(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(BadInputError, match="name a directory"):
        init_project(tmp_path / "taken")


def test_the_program_alone_comes_without_a_fleet_file(tmp_path):
    write_program(tmp_path, "demo")
    assert {path.name for path in tmp_path.iterdir()} == {"Pulumi.yaml", "__main__.py", ".venv"}
