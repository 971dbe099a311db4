"""Why a new API host is not starting. It writes that down, since its journal ends when it does."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.channel.journal import read_logs
from infra.errors import KubespokeError
from infra.protocol.api_host import FORMAT, launch_key
from infra.protocol.unit_failures import failed_units

_UNITS = ("kube-apiserver", "kubespoke-issuer", "kubespoke-probe")


@dataclass(kw_only=True)
class LaunchFailure:
    s3: Any
    bucket: str
    host: str
    _said: str = ""

    def report(self) -> None:
        """A failure here must not keep the host from being admitted."""
        with suppress(KubespokeError, BotoCoreError, ClientError):
            found = [each for each in failed_units(partial(read_logs, _UNITS)) if each.restarts]
            if found and (said := f"{found[0].unit}: {found[0].said}") != self._said:
                content = json.dumps({"format": FORMAT, "said": said}).encode()
                self.s3.put_object(Bucket=self.bucket, Key=launch_key(self.host), Body=content)
                self._said = said
