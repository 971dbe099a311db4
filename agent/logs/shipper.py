"""Takes one log to the bucket, with each line there once, whenever the shipper is killed."""

import gzip
import hashlib
import json
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from pathlib import Path

from agent.logs.sources import AuditLog, Journal, Position
from infra.files import write_file
from infra.protocol.logs import start_at
from infra.release.bucket import Bucket


class Shipper:
    def __init__(
        self, source: AuditLog | Journal, state: Path, bucket: Bucket, instance: str
    ) -> None:
        self._source, self._state = source, state
        self._bucket, self._instance = bucket, instance
        saved = json.loads(state.read_bytes()) if state.exists() else {}
        self._position: Position = saved.get("position", {})
        self._pending: dict[str, str] = saved.get("pending", {})

    def ship(self) -> bool:
        """Ships one batch, and says whether more waits."""
        self._upload()
        batch = self._source.read(self._position)
        if batch.end != self._position:
            pending = dict(self._pack(folder, lines) for folder, lines in batch.lines.items())
            # One write moves the position and keeps what it passed, until the bucket has that.
            saved = {"position": batch.end, "pending": pending}
            write_file(self._state, json.dumps(saved).encode(), 0o600)
            self._position, self._pending = batch.end, pending
            self._upload()
        return batch.more

    def _pack(self, folder: str, lines: list[bytes]) -> tuple[str, str]:
        content = gzip.compress(b"".join(lines), compresslevel=6)
        digest = hashlib.sha256(content).hexdigest()[:16]
        key = f"{start_at(folder, datetime.now(UTC))}_{self._instance}_{digest}.jsonl.gz"
        return key, b64encode(content).decode()

    def _upload(self) -> None:
        for key, content in list(self._pending.items()):
            self._bucket.create(key, b64decode(content))
            del self._pending[key]
