"""Keeps a user's own `infra/` or `hub.py` apart from our packages of the same names.

Pulumi puts the project's folder first on `sys.path`. If a module there has the name of one of our
packages, the user keeps the name, and ours is loaded as `_kubespoke_infra`, for example. Each of
our modules then gets an `__import__` of its own that translates such names. Nothing is swapped in
and out of `sys.modules`, so imports in functions, threads and `apply` callbacks stay right on both
sides. While no name is taken, this module changes nothing.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

PACKAGES = ("agent", "benchmarks", "control_plane", "hub", "infra", "sandbox", "spokes")

_ROOT = Path(__file__).parent.parent
_PREFIX = "_kubespoke_"
_USERS_OWN = {
    name: spec
    for name in PACKAGES
    if (spec := find_spec(name))
    and Path(spec.origin or "").resolve() != (_ROOT / name / "__init__.py").resolve()
}


def own_name(module: str) -> str:
    """The name under which one of our modules is loaded."""
    return _PREFIX + module if module.partition(".")[0] in _USERS_OWN else module


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    return builtins.__import__(name if level else own_name(name), globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        # The project's folder has left `sys.path` by the time that `apply` callbacks run, and an
        # import in one of them would find our package.
        if name in _USERS_OWN:
            return _USERS_OWN[name]
        parts = name.removeprefix(_PREFIX).split(".")
        if parts[0] in (*PACKAGES, "kubespoke") and name == own_name(".".join(parts)):
            path = _ROOT.joinpath(*parts)
            for file in (path / "__init__.py", path.with_suffix(".py")):
                if file.is_file():
                    return spec_from_file_location(name, file, loader=_Loader(name, str(file)))
        return None


if _USERS_OWN:
    sys.meta_path.insert(0, _Finder())
