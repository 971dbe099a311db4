from dataclasses import replace

from agent.boot.channel import open_channel
from agent.boot.host import Host, boot
from agent.boot.install import install
from agent.boot.services import create_user, start_services
from agent.boot.volume import attach, format_disk, is_blank, mount
from agent.etcd.founding import IdleError, applied_spec, founding, refuse_if_it_held_data
from infra.plan.spec import ETCD_DATA_DIRECTORY, ETCD_MOUNT


def converge(host: Host) -> None:
    create_user(host)
    open_channel(host)
    device = attach(host)
    try:
        if is_blank(device):
            # A damaged disk looks blank too, and formatting would end any hope of repair.
            refuse_if_it_held_data(host)
            format_disk(device, "etcd")
        mount(host, device, ETCD_MOUNT, ETCD_DATA_DIRECTORY)
        host = replace(host, spec=applied_spec(host))
        install(host)
        with founding(host):
            start_services(host)
    except IdleError as reason:
        # Trying again would change nothing: only an operator can.
        print(f"etcd stays stopped: {reason}")


boot(converge)
