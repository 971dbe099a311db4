"""Becomes an operator's shell or command. Its one argument is the order, as JSON in hex."""

import fcntl
import json
import os
import signal
import sys
import termios

if __name__ == "__main__":
    order = json.loads(bytes.fromhex(sys.argv[1]))
    del os.environ["PYTHONPATH"]
    os.chdir("/root")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if terminal := order["terminal"]:
        os.environ["TERM"] = terminal["type"]
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Under a shell, which turns a signal into a status, and says that a command is missing.
    command = order["command"] or ["bash", "--login"]
    os.execv("/bin/sh", ["sh", "-c", 'trap : INT QUIT; "$@"; exit', "sh", *command])
