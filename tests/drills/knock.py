"""Runs on a host. Prints those of the given TCP ports that answer, even if only to refuse."""

import errno
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor


def answers(target):
    with socket.socket() as connection:
        connection.settimeout(2.5)
        return connection.connect_ex(tuple(target)) in (0, errno.ECONNREFUSED)


targets = json.loads(sys.argv[1])
with ThreadPoolExecutor(min(len(targets), 900)) as pool:
    found = zip(targets, pool.map(answers, targets), strict=True)
    print(json.dumps([target for target, answered in found if answered]))
