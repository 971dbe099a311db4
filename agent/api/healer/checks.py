"""What a healer asks for itself, of its own host and of etcd."""

import http.client
import ssl
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from infra.plan.spec import certificate_file, key_file, trust_file


def serving(urls: Sequence[str], timeout: float) -> bool:
    tls = ssl.create_default_context(cafile=trust_file("kubernetes"))
    return all(_answers(url, tls, timeout) for url in urls)


def has_quorum(members: Sequence[str], timeout: float) -> bool:
    """A member's /health makes a quorum read, so one good answer speaks for the store.

    It goes around the API server, which is how a host tells its own fault from etcd's.
    """
    tls = ssl.create_default_context(cafile=trust_file("etcd"))
    tls.load_cert_chain(certificate_file("etcd-client"), key_file("etcd-client"))
    with ThreadPoolExecutor(len(members)) as pool:
        return any(pool.map(lambda url: _answers(f"{url}/health", tls, timeout), members))


def _answers(url: str, tls: ssl.SSLContext, timeout: float) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=timeout, context=tls):
            return True
    except (OSError, http.client.HTTPException):
        return False
