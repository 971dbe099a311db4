"""Certificates on disk, one for each cluster and AWS identity. Losing one costs only a request."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from infra.files import write_file
from kubespoke.operations.clients.credentials.credential import Credential, Source

FORMAT = 1
_LOCK_SECONDS = 2  # with the wait for an unreachable hub, still well under 10 s
_KEEP_SECONDS = 24 * 3600


class Slot:
    def __init__(self, source: Source) -> None:
        # Never KUBESPOKE_CACHE: that holds downloads, and people may share it.
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = _digest([source.arguments(), _aws_settings()])
        self._path = home / "kubespoke/credentials" / f"{name}.json"

    def read(self) -> Credential | None:
        try:
            stored = json.loads(self._path.read_bytes())
            fields = stored["credential"]
            if stored["format"] != FORMAT or stored["sha256"] != _digest(fields):
                return None
            return Credential(**fields | {"expires": datetime.fromisoformat(fields["expires"])})
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def write(self, credential: Credential) -> None:
        fields = asdict(credential) | {"expires": credential.expires.isoformat()}
        stored = {"format": FORMAT, "credential": fields, "sha256": _digest(fields)}
        with suppress(OSError):  # kubectl still works with a full or read-only home
            self._make_directory()
            write_file(self._path, json.dumps(stored).encode(), 0o600)
            for other in self._path.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEEP_SECONDS:
                    other.unlink()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lets parallel kubectls share one request. Writes are atomic, so none waits for long."""
        from filelock import FileLock

        with ExitStack() as held:
            with suppress(OSError):  # which a timeout is
                self._make_directory()
                lock = FileLock(self._path.with_suffix(".lock"), _LOCK_SECONDS, mode=0o600)
                held.enter_context(lock)
            yield

    def _make_directory(self) -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)


def _aws_settings() -> list[object]:
    """All that tells the SDK who we are. Any change to it means another slot."""
    aws = Path.home() / ".aws"
    variables = {k: v for k, v in os.environ.items() if k.startswith(("AWS_", "BOTO_"))}
    files = [
        variables.get("AWS_CONFIG_FILE", aws / "config"),
        variables.get("AWS_SHARED_CREDENTIALS_FILE", aws / "credentials"),
        variables.get("AWS_WEB_IDENTITY_TOKEN_FILE", os.devnull),
        # Signing in again as someone else changes only these.
        *sorted(aws.glob("sso/cache/*")),
        *sorted(Path(variables.get("AWS_LOGIN_CACHE_DIRECTORY", aws / "login/cache")).glob("*")),
    ]
    return [variables, [_content(Path(os.path.expandvars(file))) for file in files]]


def _content(path: Path) -> str | None:
    try:
        return path.expanduser().read_text("latin-1")
    except OSError:
        return None


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
