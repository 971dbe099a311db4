"""What a healer asks for itself, of its own host and of etcd."""

import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from agent.api.probe import answers
from infra.plan.spec import certificate_file, key_file, trust_file


def serving(urls: Sequence[str], timeout: float) -> bool:
    tls = ssl.create_default_context(cafile=trust_file("kubernetes"))
    return all(answers(url, tls, timeout) for url in urls)


def has_quorum(members: Sequence[str], timeout: float) -> bool:
    """A member's /health makes a quorum read, so one good answer speaks for the store.

    It goes around the API server, which is how a host tells its own fault from etcd's.
    """
    tls = ssl.create_default_context(cafile=trust_file("etcd"))
    tls.load_cert_chain(certificate_file("etcd-client"), key_file("etcd-client"))
    with ThreadPoolExecutor(len(members)) as pool:
        return any(pool.map(lambda url: answers(f"{url}/health", tls, timeout), members))
