"""From a member's volume, in whatever state, to a running etcd or to the reason for none."""

from dataclasses import replace

from agent.boot.host import Host
from agent.boot.install import install
from agent.boot.services import start_services
from agent.etcd import disk
from agent.etcd.bootstrap import IdleError, applied_spec, founding, refuse_if_it_held_data


def boot_member(host: Host) -> None:
    try:
        if disk.is_unformatted(host):
            # A damaged disk looks blank too, and formatting would end any hope of repair.
            refuse_if_it_held_data(host)
            disk.erase(host)
        disk.open_volume(host)
        host = replace(host, spec=applied_spec(host))
        install(host)
        with founding(host):
            start_services(host)
    except IdleError as reason:
        # Trying again would change nothing: only an operator can.
        print(f"etcd stays stopped: {reason}")
