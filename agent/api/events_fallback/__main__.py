"""Forks the fallback endpoint, and becomes the kube-apiserver that its arguments name."""

import argparse
import os
import signal
import socket
import sys
import threading
import time

from agent.api.events_fallback.endpoint import POLL_SECONDS, Endpoint

OVERRIDES = "--etcd-servers-overrides="


def fork(members: list[str], command: list[str]) -> str:
    """Gives the URL of a child process that serves for as long as this process lives."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag, name in {"cafile": "trust", "certfile": "certificate", "keyfile": "key"}.items():
        parser.add_argument(f"--etcd-{flag}", dest=name, required=True)
    endpoint = Endpoint(members=members, **vars(parser.parse_known_args(command)[0]))
    server = os.getpid()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if os.fork():
            return f"https://127.0.0.1:{listener.getsockname()[1]}"
        # systemd signals the whole unit, and the server still takes requests while it drains.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=endpoint.watch, daemon=True).start()
        threading.Thread(target=endpoint.accept, args=[listener], daemon=True).start()
        while os.getppid() == server:
            time.sleep(POLL_SECONDS)
        os._exit(0)


command = sys.argv[1:]
for index, argument in enumerate(command):
    if argument.startswith(OVERRIDES):
        command[index] += f";{fork(argument.partition('#')[2].split(';'), command)}"
os.execv(command[0], command)
