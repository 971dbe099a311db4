"""Access to a cluster for an operator who may read its CA's secret."""

import base64
import io
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from infra.aws.account import PATIENT, LiveAccount, plain_errors
from infra.errors import BadInputError, KubespokeError
from infra.files import write_file
from infra.keys.certificates import issue
from infra.keys.names import KUBERNETES_CA
from infra.plan.names import ClusterNames

# Kubernetes cannot revoke a certificate, so it is short-lived.
LIFETIME = timedelta(hours=12)


@dataclass(frozen=True, kw_only=True)
class Access:
    """Three entries of a kubeconfig. The cluster and user are named `entry`, which is ours."""

    context: str
    entry: str
    cluster: dict[str, Any]
    user: dict[str, Any]


def admin_access(account: LiveAccount, names: ClusterNames, context: str) -> Access:
    with plain_errors(f"get access to {names.cluster}"):
        server = api_url(account, names)
        keyring = account.keyring(names.secret_prefix)
        authority, trusted = keyring.authority(KUBERNETES_CA), keyring.bundle(KUBERNETES_CA)
    # The audit log shows this name.
    person = f"operator:{account.caller.rpartition(':')[2].rpartition('/')[2]}"
    leaf = issue(authority, person, groups=["system:masters"], lifetime=LIFETIME, client=True)
    return Access(
        context=context,
        entry=f"kubespoke/{names.fleet}/{names.cluster}",
        cluster={"server": server, "certificate-authority-data": _base64(trusted)},
        user={
            "client-certificate-data": _base64(leaf.certificate),
            "client-key-data": _base64(leaf.key),
        },
    )


def api_url(account: LiveAccount, names: ClusterNames) -> str:
    balancers = account.session.client("elbv2", config=PATIENT)
    try:
        found = balancers.describe_load_balancers(Names=[names.load_balancer])["LoadBalancers"]
    except balancers.exceptions.LoadBalancerNotFoundException as error:
        raise KubespokeError(
            f"{names.cluster} is not up in {names.region} of account {account.id}; "
            f"run `pulumi up -s {names.cluster}` first"
        ) from error
    return f"https://{found[0]['DNSName']}"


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
        context.update(cluster=access.entry, user=access.entry)
        _entry(config, "clusters", access.entry).setdefault("cluster", {}).update(access.cluster)
        _entry(config, "users", access.entry)["user"] = access.user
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


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
