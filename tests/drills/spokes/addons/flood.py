"""Lists ConfigMaps as fast as it can for two minutes, and logs the answers. It runs in a pod."""

import json
import os
import ssl
import threading
import time
from collections import Counter
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Accept-Encoding": "gzip"}
answers = Counter()


def hammer():
    connection = HTTPSConnection(os.environ["KUBERNETES_SERVICE_HOST"], context=tls, timeout=30)
    while True:
        try:
            connection.request("GET", "/api/v1/namespaces/default/configmaps", headers=headers)
            response = connection.getresponse()
            response.read()
            answers[response.status] += 1
        except (OSError, HTTPException):
            connection.close()
        time.sleep(0.05)


for _ in range(80):
    threading.Thread(target=hammer, daemon=True).start()
for _ in range(120):
    print(json.dumps(answers.copy()), flush=True)
    time.sleep(1)
