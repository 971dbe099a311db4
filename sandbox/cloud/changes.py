"""Tells a watcher where something has changed, so that an idle account is not read over and over.

AWS has nothing like it.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

PATH = "/_sandbox/changes"

_WATCHED = re.compile(r"Credential=[^/]*/\d+/([^/]+)/(?:ec2|elasticloadbalancing|autoscaling)/")


class Changes:
    """Counts the writes to each region's compute and network, and each instance's restarts."""

    def __init__(self, services: WSGIApplication) -> None:
        self._services = services
        self._regions: Counter[str] = Counter()
        self._restarts: Counter[str] = Counter()

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == PATH:
            start("200 OK", [("Content-Type", "application/json")])
            return [json.dumps({"regions": self._regions, "restarts": self._restarts}).encode()]
        if not (scope := _WATCHED.search(environ.get("HTTP_AUTHORIZATION", ""))):
            return self._services(environ, start)

        body = environ["wsgi.input"].read()
        environ["wsgi.input"] = io.BytesIO(body)
        call = dict(parse_qsl(body.decode(errors="replace") or environ.get("QUERY_STRING", "")))

        def count(status: str, *rest: Any) -> Any:
            if status.startswith("2"):
                self._count(scope[1], call)
            return start(status, *rest)

        return self._services(environ, count)

    def note(self, region: str) -> None:
        self._regions[region] += 1

    def _count(self, region: str, call: dict[str, str]) -> None:
        action = call.get("Action", "")
        if not action.startswith(("Describe", "Get", "Search")):
            self.note(region)
        if action in ("StopInstances", "RebootInstances"):
            self._restarts.update(id_ for key, id_ in call.items() if key.startswith("InstanceId."))
