"""Backs the main store up on a schedule, and serves the age of its newest backup."""

import argparse
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import PATIENT, sign_in
from agent.etcd.backups.schedule import Schedule
from agent.etcd.client import Etcd
from agent.serving import record
from infra.errors import KubespokeError
from infra.protocol.backups import Catalog

LOOK_SECONDS = 60

parser = argparse.ArgumentParser(description=__doc__)
for name in ("address", "region", "bucket", "root"):
    parser.add_argument(f"--{name}", required=True)
for name in ("port", "minutes", "days"):
    parser.add_argument(f"--{name}", type=int, required=True)
options = parser.parse_args()

try:
    session = sign_in(options.region)
except KubespokeError as error:
    sys.exit(str(error))
schedule = Schedule(
    etcd=Etcd(Path(options.root), options.address),
    catalog=Catalog(session.client("s3", config=PATIENT), options.bucket),
    interval=options.minutes * 60,
    days=options.days,
)


class Metrics(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(schedule.metrics().encode())

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes would drown the journal."""


server = ThreadingHTTPServer((options.address, options.port), Metrics)
threading.Thread(target=server.serve_forever, daemon=True).start()

retry = 2
while True:
    try:
        schedule.tick()
        pause = retry = LOOK_SECONDS
    except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
        record("no-backup", message=str(error))
        # Soon at first, when etcd is only starting.
        pause, retry = retry, min(2 * retry, LOOK_SECONDS)
    time.sleep(pause)
