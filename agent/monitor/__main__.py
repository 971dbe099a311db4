import time
from collections.abc import Callable
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.host import Host, boot
from agent.boot.install import install, open_channel
from agent.boot.services import create_user, start_services
from agent.boot.volume import attach, format_disk, grow, is_blank, mount
from agent.monitor.setup import install_without_issuer, without_templates
from agent.monitor.tasks import set_up_receivers
from infra.errors import KubespokeError
from infra.protocol import monitor as files

LONGEST_PAUSE = 60
RECEIVERS_TIMEOUT = 300


def converge(host: Host) -> None:
    create_user(host)
    _succeeds(open_channel, host)
    device = attach(host)
    if is_blank(device):
        format_disk(device, "monitor")
    mount(host, device, files.MOUNT, files.PROMETHEUS_DATA, files.ALERTMANAGER_DATA)
    _succeeds(lambda _: grow(device), host)
    install_without_issuer(host)
    certified, receiving = False, _succeeds(set_up_receivers, host)
    start_services(replace(host, spec=host.spec.without_channel()))

    # Alerts flow by now. What is left waits for an issuer, or for IAM to catch up.
    deadline, pause = time.monotonic() + RECEIVERS_TIMEOUT, 2.0
    while True:
        certified = certified or _succeeds(_get_certificates, host)
        # A boot that never ended would hold up a rotation of keys, and an alert tells of the rest.
        receiving = receiving or _succeeds(set_up_receivers, host) or time.monotonic() > deadline
        if certified and receiving:
            return
        time.sleep(pause := min(1.25 * pause, LONGEST_PAUSE))


def _get_certificates(host: Host) -> None:
    """Prometheus reads them anew for each connection."""
    open_channel(host)
    install(without_templates(host))


def _succeeds(step: Callable[[Host], None], host: Host) -> bool:
    try:
        step(host)
    except (KubespokeError, BotoCoreError, ClientError) as error:
        print(error)
        return False
    return True


boot(converge)
