"""Reads through a load balancer until stdin closes, on a new connection each time, with no retry.

It also keeps one watch open. It prints a line of JSON for each request that has ended.
"""

import http.client
import json
import select
import ssl
import sys
import threading
import time

host, authority, token = json.loads(sys.stdin.readline())
tls = ssl.create_default_context(cadata=authority)
PATH = "/api/v1/namespaces/default/configmaps"


def ask(kind, path, timeout):
    seen = {"kind": kind, "server": None}
    connection = http.client.HTTPSConnection(host, timeout=timeout, context=tls)
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        names = connection.sock.getpeercert()["subjectAltName"]
        seen["server"] = next(name for sort, name in names if sort == "IP Address")
        response = connection.getresponse()
        response.read()
        seen["outcome"] = response.status
    except (OSError, http.client.HTTPException) as error:
        seen["outcome"] = repr(error)
    finally:
        connection.close()
    sys.stdout.write(json.dumps(seen) + "\n")
    sys.stdout.flush()


def watch():
    for _ in range(1000):
        ask("watch", f"{PATH}?watch=true", None)
        time.sleep(1)


threading.Thread(target=watch, daemon=True).start()
for _ in range(10_000):
    ask("read", f"{PATH}/kube-root-ca.crt", 10)
    if select.select([sys.stdin], [], [], 0.2)[0]:
        break
