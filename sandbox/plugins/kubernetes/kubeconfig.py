"""The server and credential that a provider's settings lead to."""

import base64
import json
import os
import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from infra.errors import KubespokeError
from sandbox.plugins.properties import Properties


@dataclass(frozen=True, kw_only=True)
class Login:
    server: str
    tls: ssl.SSLContext
    token: str | None
    namespace: str


def log_in(settings: Properties) -> Login:
    config = _load(settings.get("kubeconfig") or os.environ.get("KUBECONFIG", ""))
    context = _entry(config, "context", settings.get("context") or config.get("current-context"))
    cluster = _entry(config, "cluster", settings.get("cluster") or context["cluster"])
    user = _entry(config, "user", context["user"])
    if "exec" in user:
        status = _run(user["exec"])
        token = status.get("token")
        pair = status.get("clientCertificateData", "") + status.get("clientKeyData", "")
    else:
        token, pair = user.get("token"), _pem(user, "client-certificate") + _pem(user, "client-key")
    tls = ssl.create_default_context(cadata=_pem(cluster, "certificate-authority") or None)
    if pair:
        with tempfile.NamedTemporaryFile("w") as file:  # OpenSSL reads keys only from files
            file.write(pair)
            file.flush()
            tls.load_cert_chain(file.name)
    namespace = settings.get("namespace") or context.get("namespace") or "default"
    return Login(server=cluster["server"], tls=tls, token=token, namespace=namespace)


def _load(text_or_path: str) -> Properties:
    text = Path(text_or_path).read_text() if os.path.isfile(text_or_path) else text_or_path  # noqa: PTH113 - Path raises on long text
    config = YAML(typ="safe").load(text)
    if not isinstance(config, dict):
        raise KubespokeError("the provider's kubeconfig is neither one nor the path of one")
    return config


def _entry(config: Properties, kind: str, name: str | None) -> Any:
    for entry in config.get(f"{kind}s") or ():
        if entry["name"] == name:
            return entry[kind]
    raise KubespokeError(f"the provider's kubeconfig has no {kind} named {name}")


def _pem(entry: Properties, key: str) -> str:
    if key in entry:
        return Path(entry[key]).read_text()
    return base64.b64decode(entry.get(f"{key}-data", "")).decode()


def _run(plugin: Properties) -> Any:
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    result = subprocess.run(
        [plugin["command"], *plugin.get("args", ())],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        raise KubespokeError(f"getting credentials: {result.stderr.strip()}")
    return json.loads(result.stdout)["status"]
