from agent.boot.host import Host, boot
from agent.boot.install import open_channel
from agent.boot.services import create_user
from agent.etcd.bootstrap import boot_member


def converge(host: Host) -> None:
    create_user(host)
    open_channel(host)
    boot_member(host)


boot(converge)
