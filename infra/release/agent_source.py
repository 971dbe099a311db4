"""The source that one host gets: the modules that its spec runs, and all that those import.

A spec holds the archive's hash, so whatever is in it rolls the host when it changes. Comments and
docstrings are therefore left out.
"""

import ast
import io
import re
import sys
import tokenize
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from infra.plan.spec import HostSpec

SOURCE_ROOT = Path(__file__).parents[2]

_OURS = ("agent", "infra")
# As in `python3 -m agent.logs`, in a unit, a script or the agent's own source.
_NAMED = re.compile(r"\bagent(?:\.[a-z_]+)+")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class AgentSource:
    archive: bytes
    libraries: frozenset[str]
    """The top-level modules that it imports from wheels."""


def agent_source(spec: HostSpec) -> AgentSource:
    commands = (word for unit in spec.units.values() for word in unit.command)
    scripts = (text for text in spec.files.values() if text.startswith("#!"))
    # The bootstrap script runs the role's package, and the channel loads its routes and tasks.
    own = (f"agent.{spec.role}{module}" for module in ("", ".routes", ".tasks"))
    return _source(frozenset(_run_by(" ".join([*own, *commands, *scripts]))))


def code_of(module: str) -> str:
    """Without comments and docstrings."""
    path = _path(module)
    assert path, module
    return _read(path)[0]


@cache
def _source(entry_points: frozenset[str]) -> AgentSource:
    """The same bytes on every machine: no times, no modes and no compression."""
    modules, queue = set[str](), list(entry_points)
    while queue:
        if (module := queue.pop()) and module not in modules:
            modules.add(module)
            queue.append(module.rpartition(".")[0])
            queue += _read(path)[1] if (path := _path(module)) else ()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(filter(None, map(_path, modules))):
            entry = zipfile.ZipInfo(path.relative_to(SOURCE_ROOT).as_posix())
            entry.create_system = 3
            archive.writestr(entry, _read(path)[0])
    top_level = {module.partition(".")[0] for module in modules}
    return AgentSource(
        content.getvalue(), frozenset(top_level - {*_OURS, *sys.stdlib_module_names})
    )


def _run_by(text: str) -> Iterator[str]:
    return (f"{name}{main}" for name in _NAMED.findall(text) for main in ("", ".__main__"))


def _path(module: str) -> Path | None:
    """None for a library's module, and for a name that is no module."""
    base = SOURCE_ROOT.joinpath(*module.split("."))
    candidates = (base / "__init__.py", base.with_suffix(".py"))
    ours = module.partition(".")[0] in _OURS
    # A class may differ from a module by case alone, which macOS ignores.
    return next((each for each in candidates if ours and module.islower() and each.is_file()), None)


@cache
def _read(path: Path) -> tuple[str, list[str]]:
    """Its code, and the modules that it may need."""
    text = path.read_text(encoding="utf-8")
    code = _without_prose(text, tree := ast.parse(text))
    strings = (node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant))
    return code, [*_imports(tree), *_run_by(" ".join(map(str, strings)))]


def _imports(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return
        case ast.Import(names):
            yield from (each.name for each in names)
        case ast.ImportFrom(module, names):
            yield from (f"{module}.{each.name}" for each in names)
    for child in ast.iter_child_nodes(node):
        yield from _imports(child)


def _without_prose(text: str, tree: ast.Module) -> str:
    """By position, since `ast.unparse` writes other text on each version of Python."""
    lines: dict[int, str] = dict(enumerate(text.split("\n"), 1))
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        row, column = token.start
        if token.type == tokenize.COMMENT:
            lines[row] = lines[row][:column].rstrip()
        elif token.type == tokenize.NL and not lines[row].strip():
            del lines[row]
    for node in (each for each in ast.walk(tree) if isinstance(each, _DOCUMENTED)):
        for docstring in filter(_is_docstring, node.body):
            for row in range(docstring.lineno, (docstring.end_lineno or 0) + 1):
                del lines[row]
            if node is not tree and len(node.body) == 1:
                lines[docstring.lineno] = " " * docstring.col_offset + "pass"
    return "\n".join(lines[row] for row in sorted(lines))


def _is_docstring(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False
