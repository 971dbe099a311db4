import ast
import io
import shutil
import subprocess
import sys
import zipfile

import pytest

from control_plane.specs import render_specs
from infra.release.agent_source import _without_prose, agent_source
from scripts import spec_digests
from tests.fleets import ROOT, plan_of

COPIED = ("agent", "control_plane", "hub", "infra", "kubespoke", "scripts", "spokes")
CODE = "\nEDITED = True\n"


def test_the_checked_in_digests_are_todays():
    listed = spec_digests.LISTING.read_text().splitlines()
    assert listed == list(spec_digests.lines()), "run `make format`, and see which hosts roll"


@pytest.mark.parametrize(
    ("appended", "rolled"),
    [
        (
            {
                "agent/node/configs.py": CODE,
                "infra/protocol/node.py": CODE,
                "infra/plan/ports.py": "NEW = 1\nISSUER = 1\nKUBELET = 2\nPROMETHEUS = 3\n",
                "kubespoke/cli/status.py": CODE,
            },
            {"api", "monitor", "cache", "pool-work"},
        ),
        (
            {
                "agent/etcd/space.py": CODE,
                "infra/plan/ports.py": "NEW = 1\n",
                "infra/keys/ring.py": '\n# A comment.\n\n"""And a docstring."""\n',
                "agent/bootstrap.py": "# A comment.\n",
            },
            {"etcd-0", "events-etcd-0"},
        ),
    ],
    ids=["nodes, ports and the CLI", "etcd and prose"],
)
def test_an_edit_rolls_only_the_hosts_that_run_it(tmp_path, appended, rolled):
    for folder in COPIED:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "fleet.yaml", tmp_path)
    for name, text in appended.items():
        (tmp_path / name).write_text((ROOT / name).read_text() + text)
    program = "from scripts.spec_digests import lines; print(*lines(), sep='\\n')"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    changed = set(printed.splitlines()) - set(spec_digests.lines())
    assert {line.split()[1] for line in changed} == rolled


def test_an_etcd_member_gets_no_other_roles_code_or_libraries():
    source = agent_source(render_specs(plan_of("alpha"), "012345678901")[0]["etcd-0"])
    names = zipfile.ZipFile(io.BytesIO(source.archive)).namelist()
    assert {"agent/etcd/tasks.py", "agent/channel/task.py", "agent/boot/renewal.py"} < set(names)
    roles = {name.split("/")[1] for name in names if name.startswith("agent/")}
    assert roles.isdisjoint({"api", "cache", "monitor", "node"})
    assert "jwt" not in source.libraries


def test_leaving_out_prose_changes_no_code():
    def code(text):
        tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(getattr(node, "body", None), list):
                said = (ast.Pass, ast.Constant)
                node.body = [
                    n
                    for n in node.body
                    if not isinstance(getattr(n, "value", n), said)
                    or not isinstance(n, ast.Expr | ast.Pass)
                ]
        return ast.dump(tree)

    tricky = 'A = """\n\n# kept\n"""  # gone\n\n\nclass B:\n    """Gone."""\n'
    assert (
        _without_prose(tricky, ast.parse(tricky)) == 'A = """\n\n# kept\n"""\nclass B:\n    pass\n'
    )
    for path in (ROOT / "agent").rglob("*.py"):
        text = path.read_text()
        assert code(_without_prose(text, ast.parse(text))) == code(text), path
