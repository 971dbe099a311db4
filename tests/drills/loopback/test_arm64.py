"""What an arm64 node is given, under user-mode emulation. A sandbox drill runs its kubelet."""

import io
import subprocess
import zipfile

import pytest

from agent.bootstrap import for_this_python
from sandbox.toolchain.images import Tree, debian_tree
from spokes.node_spec import node_specs
from tests.arm64 import emulator
from tests.fleets import LAB, plan_of

pytestmark = pytest.mark.slow

IMPORT_ALL = """
import importlib, pathlib, platform, sys
agent = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(agent))
for file in sorted(agent.glob("agent/**/*.py")):
    if file.stem != "__main__":
        importlib.import_module(".".join(file.relative_to(agent).with_suffix("").parts))
from infra.keys.certificates import create_ca
create_ca("test")
print(platform.machine(), *sys.modules)
"""


class ForArm64(Tree):
    @property
    def recipe(self):
        return ["--arch=arm64", "--skip=check/qemu", *super().recipe]


@pytest.fixture(scope="module")
def emulated():
    """The start of a command that runs on Debian 13's libraries."""
    root = debian_tree(ForArm64("arm64", "extract", ("python3", "libxtables12"), 13), print)
    return root, [emulator(), root / "usr/lib/ld-linux-aarch64.so.1", "--library-path"]


def test_the_agent_imports_with_its_compiled_libraries(emulated, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.bootstrap.PYTHON", "cp313")
    specs, objects = node_specs(plan_of("train", LAB), "123456789012")
    for key in for_this_python(specs["pool-gb200"].agent):
        zipfile.ZipFile(io.BytesIO(objects[key]())).extractall(tmp_path)
    root, loader = emulated
    python = [*loader, root / "usr/lib/aarch64-linux-gnu", root / "usr/bin/python3.13"]
    printed = subprocess.check_output([*python, "-IS", "-c", IMPORT_ALL, tmp_path], text=True)
    assert {"aarch64", "agent.node.instance_store", "cryptography"} <= set(printed.split())
