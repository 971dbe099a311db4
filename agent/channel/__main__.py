"""Answers operators over mutual TLS."""

from argparse import Namespace
from pathlib import Path

from agent.channel.server import application
from agent.daemon import flags, run_daemon
from agent.serving import SERVER_FLAGS, serve


def main(options: Namespace) -> None:
    app = application(options.role, options.units.split(","), options.root, options.address)
    serve(app, options, clients=options.trust)


run_daemon(main, flags(__doc__, **SERVER_FLAGS, trust=str, units=str, role=str, root=Path))
