"""Alertmanager's configuration, with its secrets. One bad receiver must not silence the others."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import PATIENT
from agent.boot.certificates import PRIVATE
from agent.boot.host import Host
from agent.monitor.receiver_files import require_usable_files
from infra.errors import KubespokeError
from infra.plan.spec import PROGRAM_DIRECTORY
from infra.protocol.monitor import ALERTMANAGER_CONFIG, ALERTMANAGER_DRAFT

# YAML refuses these unescaped, or takes them for line breaks.
_UNREADABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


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
            f"Alertmanager refuses it ({complaint}); mend it in the fleet file"
            if complaint
            else "Alertmanager refuses the value of a secret that it names; store the bare value"
        )
    require_usable_files(host, receiver)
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
        secret = host.session.client("secretsmanager", config=PATIENT).get_secret_value(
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
        [host.path(f"{PROGRAM_DIRECTORY}/amtool"), "check-config"],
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
