from agent.channel.server import application
from agent.serving import daemon_options, serve

options = daemon_options("Answers operators over mutual TLS.", trust=str, units=str)
serve(application(options.units.split(",")), options, clients=options.trust)
