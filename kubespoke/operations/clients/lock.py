"""One operator at a time for a cluster's careful work.

The lock is an object in the cluster's bucket, which changes only by conditional writes. Its holder
renews it, so a killed one's runs out. Ages are by S3's clock, never by an operator's.
"""

import fcntl
import json
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import code_of, plain_errors
from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from infra.plan.spec import read_versioned

FORMAT = 1
KEY = "lock.json"
LEASE_SECONDS = 60
RENEW_SECONDS = 15
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")


class LockedError(KubespokeError):
    pass


class Lock:
    def __init__(self, account: LiveAccount, names: ClusterNames, doing: str) -> None:
        self._s3 = account.session.client("s3", config=PATIENT)
        self._place: dict[str, Any] = {"Bucket": names.bucket(account.id), "Key": KEY}
        self._cluster = names.cluster
        self._writing = threading.Lock()
        self.id = uuid.uuid4().hex
        self._holder = {
            "id": self.id,
            "who": account.caller,
            "where": f"{socket.gethostname()}, process {os.getpid()}",
            "doing": doing,
            "since": f"{datetime.now(UTC):%F %T} UTC",
        }

    def take(self) -> None:
        holder, age, unchanged = self._read()
        if holder and age < LEASE_SECONDS and not _died_here(holder["id"]):
            raise LockedError(
                f"{self._cluster} is locked by {_described(holder)}; wait for that to end. "
                f"If it was killed, the lock frees itself in {LEASE_SECONDS - age:.0f} s"
            )
        if not self._write(self._holder, unchanged):
            self.check()

    def check(self) -> None:
        """Renews the lock, or raises if it is no longer ours. Call it before each step."""
        with self._writing, plain_errors(f"renew the lock on {self._cluster}"):
            holder, _, unchanged = self._read()
            if self._is_ours(holder) and not self._write(self._holder, unchanged):
                holder = self._read()[0]  # a write whose answer was lost is still ours
            if not self._is_ours(holder):
                taker = _described(holder) if holder else "someone who has finished since"
                raise LockedError(
                    f"the lock on {self._cluster} was taken by {taker}; "
                    "run this command again when it is free"
                )

    def release(self) -> None:
        with self._writing, suppress(BotoCoreError, ClientError):  # it runs out anyway
            holder, _, unchanged = self._read()
            if self._is_ours(holder):
                self._write(None, unchanged)

    def _is_ours(self, holder: dict[str, str] | None) -> bool:
        return holder is not None and holder["id"] == self.id

    def _read(self) -> tuple[dict[str, str] | None, float, dict[str, Any]]:
        """The holder, the seconds since it wrote, and the condition for writing over it."""
        try:
            stored = self._s3.get_object(**self._place)
        except self._s3.exceptions.NoSuchKey:
            return None, 0, {"IfNoneMatch": "*"}
        except self._s3.exceptions.NoSuchBucket:
            raise KubespokeError(
                f"{self._cluster} is not deployed in this account and region; "
                f"check your AWS profile, or run `pulumi up -s {self._cluster}`"
            ) from None
        now = parsedate_to_datetime(stored["ResponseMetadata"]["HTTPHeaders"]["date"])
        holder = read_versioned(stored["Body"].read(), FORMAT, KEY)["holder"]
        return holder, (now - stored["LastModified"]).total_seconds(), {"IfMatch": stored["ETag"]}

    def _write(self, holder: dict[str, str] | None, condition: dict[str, Any]) -> bool:
        # An ETag is a hash of the content, so no two writes may be the same.
        content = json.dumps({"format": FORMAT, "holder": holder, "write": uuid.uuid4().hex})
        try:
            self._s3.put_object(**self._place, Body=content.encode(), **condition)
        except ClientError as error:
            if code_of(error) in _LOST_RACE:
                return False
            raise
        return True


@contextmanager
def operator_lock(account: LiveAccount, names: ClusterNames, doing: str) -> Iterator[Lock]:
    lock, over = Lock(account, names, doing), threading.Event()

    def renew() -> None:
        while not over.wait(RENEW_SECONDS):
            with suppress(KubespokeError):  # the holder's own next check says so
                lock.check()

    # The kernel frees this one when we die, so a second run on this machine need not wait.
    with _sign_of_life(lock.id).open("x") as alive, ExitStack() as undo:
        undo.callback(_sign_of_life(lock.id).unlink, missing_ok=True)
        fcntl.flock(alive, fcntl.LOCK_EX)
        with plain_errors(f"lock {names.cluster}"):
            lock.take()
        undo.callback(lock.release)
        undo.callback(over.set)
        threading.Thread(target=renew, daemon=True).start()
        yield lock


def _died_here(holder_id: str) -> bool:
    with suppress(OSError), _sign_of_life(holder_id).open() as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _sign_of_life(holder_id).unlink()
        return True
    return False


def _sign_of_life(holder_id: str) -> Path:
    return Path(tempfile.gettempdir(), f"kubespoke-{uuid.UUID(holder_id)}.lock")


def _described(holder: dict[str, str]) -> str:
    return "{who} (on {where}), who has been running `{doing}` since {since}".format(**holder)
