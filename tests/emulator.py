import subprocess
import sys
from contextlib import contextmanager

from sandbox.cloud.clients import client_environment


@contextmanager
def emulated_account():
    """Serves an empty account on loopback, and gives the variables that lead to it."""
    command = [sys.executable, "-m", "sandbox.cloud", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield client_environment("127.0.0.1", int(server.stdout.readline()))
        finally:
            server.kill()
