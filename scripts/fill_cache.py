"""Downloads the sandbox's tools and images, which the first drill would otherwise wait for."""

from sandbox.amis import DEBIAN
from sandbox.registry.images import add_stand_ins
from sandbox.registry.store import Store
from sandbox.toolchain.images import debian_tree, host_image
from sandbox.toolchain.programs import install

if __name__ == "__main__":
    install(with_images=True, report=print)
    debian_tree(host_image(DEBIAN[max(DEBIAN)]), print)
    add_stand_ins(Store(), print)
