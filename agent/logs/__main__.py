import argparse
import signal
import sys
import time
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError
from prometheus_client import Gauge, start_http_server

from agent.boot.aws import BRISK, sign_in
from agent.logs.shipper import Shipper
from agent.logs.sources import AuditLog, Journal
from agent.serving import record
from infra.errors import KubespokeError
from infra.protocol.logs import JOURNALS

parser = argparse.ArgumentParser(description="Ships this host's logs.")
for name in ("address", "region", "bucket", "role", "name", "units"):
    parser.add_argument(f"--{name}", required=True)
for name, kind in {"port": int, "interval": float, "state": Path, "instance-id-file": Path}.items():
    parser.add_argument(f"--{name}", type=kind, required=True)
parser.add_argument("--audit-log", type=Path)
options = parser.parse_args()

# From here on, a request to stop waits for the loop below.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
shipped = Gauge("kubespoke_logs_shipped_timestamp_seconds", "When nothing was left to ship")
start_http_server(options.port, options.address)
try:
    s3 = sign_in(options.region).client("s3", config=BRISK)
except KubespokeError as error:
    sys.exit(str(error))

instance = options.instance_id_file.read_text()
folder = f"{JOURNALS}/{options.role}/{instance}_{options.address}_{options.name}"
sources: dict[str, AuditLog | Journal] = {"journal": Journal(folder, options.units.split(","))}
if options.audit_log:
    sources["audit"] = AuditLog(options.audit_log)
shippers = [
    Shipper(source, options.state / f"{name}.json", s3, options.bucket, instance)
    for name, source in sources.items()
]


def ship_all() -> bool:
    """A batch of each in turn, so that neither log waits for the other's backlog or failure."""
    waiting, whole = list(shippers), True
    while waiting:
        try:
            if (shipper := waiting.pop(0)).ship():
                waiting.append(shipper)
        except (BotoCoreError, ClientError, KubespokeError, OSError) as error:
            record("not-shipped", message=str(error))
            whole = False
    if whole:
        shipped.set_to_current_time()
    return whole


while not signal.sigtimedwait([signal.SIGTERM], options.interval if ship_all() else 5):
    pass
# Every other unit has stopped by now, and the disk may be about to go. systemd ends the tries.
while not ship_all():
    time.sleep(1)
