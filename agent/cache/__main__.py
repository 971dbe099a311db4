from agent.boot.host import Host, boot
from agent.boot.install import install, open_channel
from agent.boot.services import create_user, start_services


def converge(host: Host) -> None:
    create_user(host)
    open_channel(host)
    install(host)
    start_services(host)


boot(converge)
