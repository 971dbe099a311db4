"""Merging our entries into someone's kubeconfig, which may be several files."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from infra.errors import BadInputError, KubespokeError
from infra.files import write_file
from infra.waiting import retry
from spokes.jobs.printing import string_style

_LOCK_SECONDS = 10
_EXTENSION = "kubespoke"


@dataclass(frozen=True, kw_only=True)
class Access:
    """Three entries of a kubeconfig. The cluster is named `entry`, which is ours."""

    context: str
    entry: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    home: str = ""
    """The account and region, which tell apart the clusters of two fleets with one name."""
    namespace: str | None = None
    """For a context that has none yet."""


def listed_files() -> list[Path]:
    """What kubectl reads. Of two entries with one name, it takes the earlier file's."""
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    return listed or [Path.home() / ".kube" / "config"]


def namespace_of(context: str) -> str:
    """As kubectl finds it. Whoever connects next says what is wrong with a file."""
    for path in filter(Path.is_file, listed_files()):
        with suppress(BadInputError):
            for entry in _read(path).get("contexts") or []:
                if entry.get("name") == context:
                    return str((entry.get("context") or {}).get("namespace") or "default")
    return "default"


def default_path() -> Path:
    """The file that kubectl itself would add to."""
    listed = listed_files()
    return next((path for path in listed if path.is_file()), listed[-1])


def merge(output: Path | None, accesses: list[Access]) -> dict[str, Path]:
    """Add or renew our entries. All others, their comments and the current context stay.

    Without `output`, an entry is renewed in the file that kubectl takes it from. Gives the file
    of each context.
    """
    target, listed = output or default_path(), listed_files()
    if target.exists() and not target.is_file():
        raise BadInputError(f"{target} is not a regular file; name another with --output")
    with _writing(target):
        target.resolve().parent.mkdir(parents=True, exist_ok=True)
    # By where each leads, since one file may be listed under two names.
    paths: dict[Path, Path] = {}
    for path in listed if target.resolve() in [each.resolve() for each in listed] else [target]:
        if path.is_file() or path.resolve() == target.resolve():
            paths.setdefault(path.resolve(), path)
    with _locked(paths.values()):
        files = _Files(paths.values(), paths[target.resolve()], only_target=output is not None)
        written = {access.context: _add(files, access) for access in accesses}
        files.save()
    return written


class _Files:
    def __init__(self, paths: Iterable[Path], target: Path, *, only_target: bool) -> None:
        self._configs = {path: _read(path) for path in paths}
        self._target, self._only_target = target, only_target
        self._changed: set[Path] = set()

    def named(self, kind: str, name: str) -> Iterator[tuple[Path, Any]]:
        for path, config in self._configs.items():
            for entry in config.get(f"{kind}s") or []:
                if entry.get("name") == name:
                    yield path, entry

    def edit(self, kind: str, name: str) -> tuple[Path, Any]:
        """The entry to write to, which is added if there is none."""
        found = (e for e in self.named(kind, name) if e[0] == self._target or not self._only_target)
        path, entry = next(found, (self._target, None))
        if entry is None:
            config, entry = self._configs[path], {}
            config[f"{kind}s"] = config.get(f"{kind}s") or []
            config[f"{kind}s"].append(entry)
        entry["name"], entry[kind] = _quoted(name), entry.get(kind) or {}
        self._changed.add(path)
        return path, entry

    def save(self) -> None:
        for path in sorted(self._changed):
            _yaml().dump(self._configs[path], text := io.StringIO())
            with _writing(path):
                # Resolved, so that a link into someone's dotfiles stays a link.
                write_file(path.resolve(), text.getvalue().encode(), 0o600)


def _add(files: _Files, access: Access) -> Path:
    entry = access.entry
    apart = f"{entry}@{access.home}"
    if any(files.named("cluster", apart)) or any(
        _home_of(found) not in (None, access.home) for _, found in files.named("cluster", entry)
    ):
        entry = apart
    for path, found in files.named("context", access.context):
        if (theirs := (found.get("context") or {}).get("cluster", entry)) != entry:
            raise BadInputError(
                f"{path} already has a context {access.context} for another cluster "
                f"({theirs}); choose another name with --context"
            )
    cluster = files.edit("cluster", entry)[1]["cluster"]
    cluster.update(_quoted(access.cluster))
    if access.home:
        others = [e for e in cluster.get("extensions") or [] if e.get("name") != _EXTENSION]
        ours = {"name": _EXTENSION, "extension": {"home": access.home}}
        cluster["extensions"] = [*others, _quoted(ours)]
    # A user for each context, so that breaking the glass in one leaves the others as they are.
    user = f"{entry}/{access.context}"
    files.edit("user", user)[1]["user"] = _quoted(access.user)
    path, context = files.edit("context", access.context)
    context["context"].update(cluster=_quoted(entry), user=_quoted(user))
    if access.namespace:
        context["context"].setdefault("namespace", _quoted(access.namespace))
    return path


def _home_of(entry: Any) -> str | None:
    extensions = (entry.get("cluster") or {}).get("extensions") or []
    ours = (each.get("extension") or {} for each in extensions if each.get("name") == _EXTENSION)
    return next((each.get("home") for each in ours), None)


def _quoted(data: Any) -> Any:
    """For our own values alone: someone else's bare `yes` is meant as a boolean."""
    if isinstance(data, dict):
        return {key: _quoted(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_quoted(value) for value in data]
    return DoubleQuotedScalarString(data) if isinstance(data, str) and string_style(data) else data


@contextmanager
def _locked(paths: Iterable[Path]) -> Iterator[None]:
    """With kubectl's own lock: a file beside each, which holds for as long as it exists."""
    names = {name for path in paths for name in (path, path.resolve())}
    with ExitStack() as held:
        for lock in sorted({name.parent.resolve() / f"{name.name}.lock" for name in names}):
            if not os.access(lock.parent, os.W_OK):
                continue  # a shared file that we only read
            with _writing(lock):
                _create_when_free(lock)
            held.callback(lock.unlink, missing_ok=True)
        yield


def _create_when_free(lock: Path) -> None:
    # filelock would fail on kubectl's, which has mode 0, and not wait for it.
    try:
        retry(lambda: lock.touch(0o600, exist_ok=False), FileExistsError, _LOCK_SECONDS, 0.05)
    except FileExistsError:
        raise KubespokeError(
            "another kubectl or kubespoke is writing your kubeconfig; try again, "
            f"or if none runs, delete {lock}"
        ) from None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KubespokeError(
            f"cannot write {path}: {error.strerror}; name another file with --output"
        ) from error


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1 << 20
    return yaml


def _read(path: Path) -> Any:
    fix = "it was left as it is; fix it, or name another file with --output"
    try:
        config = _yaml().load(path.read_bytes()) if path.exists() else None
    except (OSError, YAMLError) as error:
        # The parser's own message would quote lines that may hold a key.
        raise BadInputError(f"{path} cannot be read as YAML; {fix}") from error
    if config is None:
        return {"apiVersion": "v1", "kind": "Config"}
    if not isinstance(config, dict) or not all(
        isinstance(entries := config.get(f"{kind}s") or [], list)
        and all(isinstance(e, dict) and isinstance(e.get(kind) or {}, dict) for e in entries)
        for kind in ("cluster", "context", "user")
    ):
        raise BadInputError(f"{path} is not a kubeconfig; {fix}")
    return config
