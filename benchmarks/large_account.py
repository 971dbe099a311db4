"""The emulated account, with a pool of thousands of instances and an NLB that is on loopback.

The emulator would take many minutes to launch so many, so this answers those two calls itself.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from infra.plan.names import POOL_TAG

_TEMPLATE = (
    "<LaunchTemplate><LaunchTemplateId>lt-0123456789abcdef0</LaunchTemplateId>"
    "<LaunchTemplateName>pool</LaunchTemplateName><Version>1</Version></LaunchTemplate>"
)
_INSTANCE = (
    "<member><InstanceId>{}</InstanceId><InstanceType>p5.48xlarge</InstanceType>"
    "<AvailabilityZone>us-east-1a</AvailabilityZone><LifecycleState>InService</LifecycleState>"
    f"<HealthStatus>Healthy</HealthStatus>{_TEMPLATE}"
    "<ProtectedFromScaleIn>true</ProtectedFromScaleIn></member>"
)


@dataclass(kw_only=True)
class LargeAccount:
    group: str
    instances: list[str]
    nlb: str
    """Its DNS name, which here has a port."""
    calls: Counter[str] = field(default_factory=Counter)

    def answer(self, request: Request) -> Response:
        body = request.get_data()
        asked = {key: value for key, [value, *_] in parse_qs(body.decode()).items()}
        action = asked.get("Action") or request.headers.get("X-Amz-Target", "S3")
        self.calls[action] += 1
        if action == "DescribeLoadBalancers":
            return _result(action, "LoadBalancers", [f"<DNSName>{self.nlb}</DNSName>"])
        of_the_pool = {self.group, POOL_TAG, f"tag:{POOL_TAG}"} & set(asked.values())
        if action == "DescribeAutoScalingGroups" and of_the_pool:
            return _result(action, "AutoScalingGroups", [self._pool()])
        emulator = HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
        emulator.request(request.method, request.environ["RAW_URI"], body, dict(request.headers))
        with emulator.getresponse() as reply:
            return Response(
                reply.read(), reply.status, content_type=reply.getheader("Content-Type")
            )

    def _pool(self) -> str:
        sizes = ("MinSize", "MaxSize", "DesiredCapacity")
        return (
            f"<AutoScalingGroupName>{self.group}</AutoScalingGroupName>{_TEMPLATE}<Tags/>"
            + "".join(f"<{size}>{len(self.instances)}</{size}>" for size in sizes)
            + f"<Instances>{''.join(map(_INSTANCE.format, self.instances))}</Instances>"
        )


def _result(action: str, kind: str, members: Iterable[str]) -> Response:
    listed = "".join(f"<member>{each}</member>" for each in members)
    result = f"<{action}Result><{kind}>{listed}</{kind}></{action}Result>"
    return Response(f"<{action}Response>{result}</{action}Response>")


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_: object) -> None:
        pass


@contextmanager
def serving(account: LargeAccount) -> Iterator[dict[str, str]]:
    """Gives the variable that leads to it."""
    app = Request.application(account.answer)
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet)
    threading.Thread(target=server.serve_forever).start()
    try:
        yield {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}"}
    finally:
        server.shutdown()
