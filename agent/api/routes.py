"""What an operator may ask of an API host alone."""

from agent.api.audit import THROTTLED, answer_throttled
from agent.api.issuer.local import joins
from agent.channel.routes import Route
from infra.keys.joining import JOINS

ROUTES = [Route("GET", JOINS, joins), Route("GET", THROTTLED, answer_throttled)]
