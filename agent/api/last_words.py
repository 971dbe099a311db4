"""Why a new API host is not starting. It writes that down, since its journal ends when it does."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.troubles import troubles
from agent.channel.journal import read_logs
from infra.errors import KubespokeError
from infra.plan.spec import REFERENCES_FILE, read_versioned

FORMAT = 1
_UNITS = ("kube-apiserver", "kubespoke-issuer", "kubespoke-probe")


@dataclass(kw_only=True)
class LastWords:
    s3: Any
    host: str
    references: Path = Path(REFERENCES_FILE)
    _said: str = ""

    def leave(self) -> None:
        """A failure here must not keep the host from being admitted."""
        with suppress(KubespokeError, BotoCoreError, ClientError):
            found = [each for each in troubles(partial(read_logs, _UNITS)) if each.restarts]
            if found and (said := f"{found[0].unit}: {found[0].said}") != self._said:
                content = json.dumps({"format": FORMAT, "said": said}).encode()
                bucket = json.loads(self.references.read_bytes())["bucket"]
                self.s3.put_object(Bucket=bucket, Key=_key(self.host), Body=content)
                self._said = said


def read_last_words(s3: Any, bucket: str, host: str) -> str | None:
    try:
        content = s3.get_object(Bucket=bucket, Key=_key(host))["Body"].read()
    except s3.exceptions.NoSuchKey:
        return None
    return str(read_versioned(content, FORMAT, _key(host))["said"])


def _key(host: str) -> str:
    return f"launches/{host}.json"
