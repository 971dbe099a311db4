"""What an operator may ask of an API host alone."""

from agent.api.audit import answer_throttled
from agent.api.issuer.local import joins
from agent.channel.routes import Route
from infra.keys.joining import JOINS
from infra.protocol.api_host import THROTTLED

ROUTES = [Route("GET", JOINS, joins), Route("GET", THROTTLED, answer_throttled)]
