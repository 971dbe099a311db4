"""Backs up the main etcd on a schedule, and serves the age of its newest backup."""

import time
from argparse import Namespace
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import MANY_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, record, run_daemon
from agent.etcd.backups.schedule import Schedule
from agent.etcd.client import Etcd
from agent.metrics import serve_metrics
from infra.errors import KubespokeError
from infra.protocol.backups import Catalog

POLL_SECONDS = 60


def main(options: Namespace) -> None:
    schedule = Schedule(
        etcd=Etcd(options.root, options.address),
        catalog=Catalog(sign_in(options.region).client("s3", config=MANY_RETRIES), options.bucket),
        interval=options.minutes * 60,
        days=options.days,
    )
    serve_metrics(options, schedule.metrics)
    retry = 2
    while True:
        try:
            schedule.tick()
            pause = retry = POLL_SECONDS
        except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
            record("no-backup", message=str(error))
            # Soon at first, when etcd is only starting.
            pause, retry = retry, min(2 * retry, POLL_SECONDS)
        time.sleep(pause)


parser = flags(__doc__, **LISTEN_FLAGS, region=str, bucket=str, root=Path, minutes=int, days=int)
run_daemon(main, parser)
