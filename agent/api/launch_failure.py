"""Why a new API host is not starting. It writes that down, since its journal ends when it does."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.channel.journal import read_logs
from infra.errors import KubespokeError
from infra.plan.spec import REFERENCES_FILE
from infra.protocol.api_host import FORMAT, launch_key
from infra.protocol.unit_failures import troubles

_UNITS = ("kube-apiserver", "kubespoke-issuer", "kubespoke-probe")


@dataclass(kw_only=True)
class LaunchFailure:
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
                self.s3.put_object(Bucket=bucket, Key=launch_key(self.host), Body=content)
                self._said = said
