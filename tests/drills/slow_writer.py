"""Creates ConfigMaps as a dry run, from several threads, until stdin closes.

Each request holds its seat for a second before it sends its body, so a few threads overload a
small priority level at no cost to the machine.
"""

import http.client
import json
import ssl
import sys
import threading
import time
from contextlib import closing, suppress

host, authority, token, threads = json.loads(sys.stdin.readline())
tls = ssl.create_default_context(cadata=authority)
PATH = "/api/v1/namespaces/default/configmaps?dryRun=All"
BODY = json.dumps({"metadata": {"name": "slow", "labels": {"slow-writer": "true"}}}).encode()
HEADERS = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


def late_body():
    time.sleep(1)
    yield BODY


def write():
    for _ in range(600):
        connection = http.client.HTTPSConnection(host, timeout=10, context=tls)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("POST", PATH, late_body(), HEADERS)
            connection.getresponse().read()
        time.sleep(0.1)


for _ in range(threads):
    threading.Thread(target=write, daemon=True).start()
sys.stdin.read()
