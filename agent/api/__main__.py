from agent.api.restore_hold import wait_out_restore
from agent.api.shared_keys import install_shared_keys
from agent.boot.host import Host, boot
from agent.boot.install import install, open_channel
from agent.boot.services import create_user, start_services


def converge(host: Host) -> None:
    create_user(host)
    open_channel(host)
    install(host)
    install_shared_keys(host)
    wait_out_restore(host)
    start_services(host)


boot(converge)
