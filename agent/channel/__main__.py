from pathlib import Path

from agent.channel.server import application
from agent.serving import daemon_options, serve

options = daemon_options(
    "Answers operators over mutual TLS.", trust=str, units=str, role=str, root=Path
)
app = application(options.role, options.units.split(","), options.root, options.address)
serve(app, options, clients=options.trust)
