"""Ships this host's logs."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError
from prometheus_client.core import GaugeMetricFamily, Metric

from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, defer_sigterm, flags, record, run_daemon
from agent.logs.shipper import Shipper
from agent.logs.sources import AuditLog, Journal
from agent.metrics import serve_metrics
from infra.errors import KubespokeError
from infra.protocol.logs import JOURNALS
from infra.release.bucket import Bucket


def main(options: Namespace) -> None:
    def metrics() -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "kubespoke_logs_shipped_timestamp_seconds", "When nothing was left to ship", shipped_at
        )

    shipped_at, stopped_within = 0.0, defer_sigterm()
    serve_metrics(options, metrics)
    shippers = _shippers(options)
    while True:
        if shipped := _ship_all(shippers):
            shipped_at = time.time()
        if stopped_within(options.interval if shipped else 5):
            break
    # Every other unit has stopped by now, and the disk may be about to go. systemd ends the tries.
    while not _ship_all(shippers):
        time.sleep(1)


def _shippers(options: Namespace) -> list[Shipper]:
    bucket = Bucket(sign_in(options.region).client("s3", config=FEW_RETRIES), options.bucket)
    instance = options.instance_id_file.read_text()
    folder = f"{JOURNALS}/{options.role}/{instance}_{options.address}_{options.name}"
    sources: dict[str, AuditLog | Journal] = {"journal": Journal(folder, options.units.split(","))}
    if options.audit_log:
        sources["audit"] = AuditLog(options.audit_log)
    return [
        Shipper(source, options.state / f"{name}.json", bucket, instance)
        for name, source in sources.items()
    ]


def _ship_all(shippers: list[Shipper]) -> bool:
    """A batch of each in turn, so that neither log waits for the other's backlog or failure."""
    waiting, whole = list(shippers), True
    while waiting:
        try:
            if (shipper := waiting.pop(0)).ship():
                waiting.append(shipper)
        except (BotoCoreError, ClientError, KubespokeError, OSError) as error:
            record("not-shipped", message=str(error))
            whole = False
    return whole


texts = dict.fromkeys(("region", "bucket", "role", "name", "units"), str)
parser = flags(__doc__, **LISTEN_FLAGS, **texts, interval=float, state=Path, instance_id_file=Path)
parser.add_argument("--audit-log", type=Path)
run_daemon(main, parser)
