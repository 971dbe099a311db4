"""Alertmanager's configuration, with its secrets. One bad receiver must not silence the others."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from agent.boot.aws import MANY_RETRIES
from agent.boot.certificates import PRIVATE
from agent.boot.host import Host
from infra.errors import KubespokeError
from infra.plan.spec import BINARY_DIRECTORY
from infra.protocol.monitor import ALERTMANAGER_CONFIG, ALERTMANAGER_DRAFT

# YAML refuses these unescaped, or takes them for line breaks.
_UNREADABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

# The keys of these are the user's own, and may end in `_file` by chance.
_FREE = ("custom_fields", "details", "endpoint_params", "headers", "proxy_connect_header")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    changed: bool
    left_out: dict[str, str]
    """Why, by the receiver's name."""


def configure_alertmanager(host: Host) -> Outcome:
    config = json.loads(host.path(ALERTMANAGER_DRAFT).read_bytes())
    # Its AWS library is older than the standard settings for endpoints, which ours follows.
    endpoint = host.session.client("sns").meta.endpoint_url
    receivers, left_out = [], {}
    for draft in config["receivers"]:
        if "sns_configs" in draft:
            topics = [each | {"api_url": endpoint} for each in draft["sns_configs"]]
            receivers.append(draft | {"sns_configs": topics})
            continue
        try:
            receivers.append(_complete(host, draft))
        except KubespokeError as error:
            left_out[draft["name"]] = str(error)
    config["receivers"] = receivers
    routes = config["route"]["routes"]
    config["route"]["routes"] = [each for each in routes if each["receiver"] not in left_out]

    text, file = _as_yaml(config), host.path(ALERTMANAGER_CONFIG)
    changed = not file.exists() or file.read_text(encoding="utf-8") != text
    if changed:
        host.write(ALERTMANAGER_CONFIG, text, PRIVATE)
    return Outcome(changed=changed, left_out=left_out)


def _complete(host: Host, draft: dict[str, Any]) -> Any:
    receiver = _filled(draft, lambda name: _read_secret(host, name))
    if _complaint(host, receiver):
        # Alertmanager quotes what it dislikes, and the journal must not get to see a secret.
        complaint = _complaint(host, _filled(draft, lambda _: "https://secret.invalid"))
        raise KubespokeError(
            f"Alertmanager refuses it ({complaint}); fix it in the fleet file"
            if complaint
            else "Alertmanager refuses the value of a secret that it names; store the bare value"
        )
    _require_usable_files(host, receiver)
    return receiver


def _filled(setting: Any, value_of: Callable[[str], str]) -> Any:
    if isinstance(setting, list):
        return [_filled(item, value_of) for item in setting]
    if not isinstance(setting, dict):
        return setting
    if "secret" in setting:
        return value_of(setting["secret"])
    return {key: _filled(item, value_of) for key, item in setting.items()}


def _read_secret(host: Host, name: str) -> str:
    try:
        secret = host.session.client("secretsmanager", config=MANY_RETRIES).get_secret_value(
            SecretId=name
        )
    except (BotoCoreError, ClientError) as error:
        raise KubespokeError(
            f"cannot read the secret {name} ({error}); create it in {host.references.region}"
        ) from error
    if not (value := secret.get("SecretString", "").strip()):
        raise KubespokeError(f"the secret {name} holds no text; store the value as a string")
    return value


def _complaint(host: Host, receiver: dict[str, Any]) -> str:
    alone = {"route": {"receiver": receiver["name"]}, "receivers": [receiver]}
    result = subprocess.run(
        [host.path(f"{BINARY_DIRECTORY}/amtool"), "check-config"],
        input=_as_yaml(alone),
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    said = result.stdout.partition("FAILED:")[2] or result.stderr or "amtool failed"
    return " ".join(said.split()) if result.returncode else ""


def _as_yaml(document: object) -> str:
    # YAML has no surrogate pairs, which is how JSON would escape an emoji.
    text = json.dumps(document, indent=1, ensure_ascii=False)
    return _UNREADABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _require_usable_files(host: Host, receiver: dict[str, Any]) -> None:
    """Checks a receiver's files and certificates, which amtool does not read.

    With a bad certificate Alertmanager does not start, and without a file it loses each alert.
    """
    for key, setting in _settings(receiver):
        if key == "tls_config":
            _require_pem(host, setting)
        elif key == "files":
            for path in setting:
                _read(host, path)
        elif key.endswith("_file") and setting and isinstance(setting, str):
            _read(host, setting)


def _settings(setting: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(setting, list):
        for item in setting:
            yield from _settings(item)
    elif isinstance(setting, dict):
        for key, item in setting.items():
            if key not in _FREE:
                yield key, item
                yield from _settings(item)


def _read(host: Host, path: str) -> bytes:
    try:
        return host.path(str(Path(ALERTMANAGER_CONFIG).parent / path)).read_bytes()
    except OSError as error:
        raise KubespokeError(
            f"cannot read {path} ({error.strerror}); give its content as {{secret: NAME}} instead"
        ) from None


def _require_pem(host: Host, tls: dict[str, Any]) -> None:
    ca, cert, key = (
        _read(host, path) if (path := tls.get(f"{name}_file")) else tls.get(name, "").encode()
        for name in ("ca", "cert", "key")
    )
    try:
        if ca:
            x509.load_pem_x509_certificates(ca)
        if not cert or (
            x509.load_pem_x509_certificate(cert).public_key()
            == load_pem_private_key(key, None).public_key()
        ):
            return
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise KubespokeError(
        "its tls_config is unusable; give ca, cert and the cert's own unencrypted key in PEM"
    )
