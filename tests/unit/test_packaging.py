import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from kubespoke import shadowing
from tests.fleets import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
IMPORT = re.compile(r"(?m)^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )")


def distribution(requirement):
    return re.sub("[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def unlisted(folders, requirements):
    texts = (path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    imported = {"".join(found) for text in texts for found in IMPORT.findall(text)}
    foreign = imported - {*sys.stdlib_module_names, *PACKAGES, *folders}
    listed, providers = set(map(distribution, requirements)), packages_distributions()
    return {
        module
        for module in foreign
        if listed.isdisjoint(map(distribution, providers.get(module, ())))
        and not module.startswith("mypy_boto3_")  # for the type checker alone
    }


def test_every_imported_package_is_a_listed_dependency():
    product = PYPROJECT["project"]["dependencies"]
    assert unlisted(PACKAGES, product) == set()
    development = [*product, *PYPROJECT["dependency-groups"]["dev"]]
    assert unlisted(["scripts", "tests"], development) == set()


def test_every_package_is_marked_as_typed_and_kept_apart_from_a_users():
    assert [name for name in PACKAGES if not (ROOT / name / "py.typed").is_file()] == []
    assert {*shadowing.PACKAGES, "kubespoke"} == set(PACKAGES)


def kubespoke(*arguments, **variables):
    command = [Path(sys.executable).with_name("kubespoke"), *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_the_version_is_the_projects():
    assert kubespoke("--version") == f"kubespoke {PYPROJECT['project']['version']}\n"


def test_a_shell_gets_completions():
    asked = {"_KUBESPOKE_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    offered = kubespoke(**asked, COMP_WORDS="kubespoke etcd res")
    assert sorted(offered.split()) == ["reset-events", "restore"]
