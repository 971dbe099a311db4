"""Merging our entries into someone's kubeconfig."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from infra.errors import BadInputError, KubespokeError
from infra.files import write_file


@dataclass(frozen=True, kw_only=True)
class Access:
    """Three entries of a kubeconfig. The cluster is named `entry`, which is ours."""

    context: str
    entry: str
    cluster: dict[str, Any]
    user: dict[str, Any]


def default_path() -> Path:
    """The file that kubectl itself would add to."""
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    existing = [path for path in listed if path.exists()]
    return (existing or listed[-1:] or [Path.home() / ".kube" / "config"])[0]


def merge(path: Path, accesses: list[Access]) -> None:
    """Add or renew our entries. All others, their comments and the current context stay."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1 << 20
    config = _read(path, yaml)
    for access in accesses:
        context = _entry(config, "contexts", access.context).setdefault("context", {})
        if context.get("cluster", access.entry) != access.entry:
            raise BadInputError(
                f"{path} already has a context {access.context} for another cluster "
                f"({context['cluster']}); choose another name with --context"
            )
        # A user for each context, so that breaking the glass in one leaves the others as they are.
        user = f"{access.entry}/{access.context}"
        context.update(cluster=access.entry, user=user)
        _entry(config, "clusters", access.entry).setdefault("cluster", {}).update(access.cluster)
        _entry(config, "users", user)["user"] = access.user
    text = io.StringIO()
    yaml.dump(config, text)
    try:
        # Resolved, so that a link into someone's dotfiles stays a link.
        write_file(path.resolve(), text.getvalue().encode(), 0o600)
    except OSError as error:
        raise KubespokeError(
            f"cannot write {path}: {error.strerror}; name another file with --output"
        ) from error


def _read(path: Path, yaml: YAML) -> Any:
    fix = "it was left as it is; mend it, or name another file with --output"
    try:
        config = yaml.load(path.read_bytes()) if path.exists() else None
    except (OSError, YAMLError) as error:
        # The parser's own message would quote lines that may hold a key.
        raise BadInputError(f"{path} cannot be read as YAML; {fix}") from error
    if config is None:
        return {"apiVersion": "v1", "kind": "Config"}
    if not isinstance(config, dict) or not all(
        isinstance(entries := config.get(section) or [], list)
        and all(isinstance(entry, dict) for entry in entries)
        for section in ("clusters", "contexts", "users")
    ):
        raise BadInputError(f"{path} is not a kubeconfig; {fix}")
    return config


def _entry(config: Any, section: str, name: str) -> Any:
    config[section] = config.get(section) or []
    if not any(entry.get("name") == name for entry in config[section]):
        config[section].append({"name": name})
    return next(entry for entry in config[section] if entry.get("name") == name)
