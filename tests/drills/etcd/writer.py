"""Creates ConfigMaps until stdin closes, and prints the name of each that was acknowledged.

It also keeps a watch open as an informer does, and says when it is made to list again.
"""

import select
import sys
import threading
import time
import uuid
from contextlib import suppress

import urllib3
from kubernetes import client, watch

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.kubernetes import operator_api

FAILURES = (client.ApiException, urllib3.exceptions.HTTPError, KubespokeError, OSError)


def say(line):
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def follow(core):
    revision = core.list_namespaced_config_map("default").metadata.resource_version
    for _ in range(2000):
        try:
            listing = core.list_namespaced_config_map
            for event in watch.Watch().stream(listing, "default", resource_version=revision):
                revision = event["object"].metadata.resource_version
        except FAILURES as error:
            if getattr(error, "status", None) == 410:
                return say("must-list-again")
        time.sleep(1)
    return None


names = ClusterNames("demo", sys.argv[1], "us-east-1")
account = LiveAccount.connect(names.region)
for turn in range(20):  # an operator's certificate is short-lived
    with operator_api(account, names) as api:
        core = client.CoreV1Api(api.client)
        if turn == 0:
            threading.Thread(target=follow, args=(core,), daemon=True).start()
        until = time.monotonic() + 600
        while time.monotonic() < until:
            metadata = {"name": f"written-{uuid.uuid4().hex}", "labels": {"written": "yes"}}
            with suppress(*FAILURES):
                core.create_namespaced_config_map("default", {"metadata": metadata})
                say(metadata["name"])
            if select.select([sys.stdin], [], [], 0.3)[0]:
                sys.exit()
