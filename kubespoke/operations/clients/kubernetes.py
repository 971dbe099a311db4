"""A cluster's Kubernetes API, through the official client. Importing that takes over a second."""

import json
import logging
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import urlsplit

from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.config import ConfigException, load_kube_config, load_kube_config_from_dict
from urllib3.exceptions import HTTPError

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.credentials.access import break_glass_access
from kubespoke.operations.clients.credentials.kubeconfig import Access, listed_files
from kubespoke.operations.clients.https import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    UnavailableError,
    connect,
)

_TIMEOUTS = (CONNECT_SECONDS, ANSWER_SECONDS)


class _Client(ApiClient):
    """The official client would wait for ever."""

    def call_api(self, *request: Any, **parts: Any) -> Any:
        parts["_request_timeout"] = parts.get("_request_timeout") or _TIMEOUTS
        return super().call_api(*request, **parts)


@contextmanager
def operator_api(account: LiveAccount, names: ClusterNames) -> Iterator[ApiClient]:
    """As an administrator, for someone who may read the key of the cluster's authority."""
    with api_through(break_glass_access(account, names, names.cluster)) as client:
        yield client


@contextmanager
def api_through(access: Access) -> Iterator[ApiClient]:
    name, settings = access.context, _direct()
    config = {
        "clusters": [{"name": name, "cluster": access.cluster}],
        "users": [{"name": name, "user": access.user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    # The client reads keys only from files.
    with tempfile.TemporaryDirectory() as private:
        load_kube_config_from_dict(config, name, settings, False, private)
        with _connected(settings) as client:
            yield client


@contextmanager
def context_api(context: str) -> Iterator[ApiClient]:
    """As whoever a context of the user's kubeconfig signs in as."""
    # When a credential plugin fails, the client only logs that, and goes on as nobody.
    settings, complaints = _direct(), BufferingHandler(capacity=100)
    complaints.setLevel(logging.ERROR)
    logging.root.addHandler(complaints)
    # Unlike kubectl, the client refuses the whole list for one empty file.
    files = [str(path) for path in listed_files() if path.is_file() and path.stat().st_size]
    try:
        load_kube_config(os.pathsep.join(files), context, settings, False)
    except ConfigException as error:
        raise BadInputError(
            f"your kubeconfig has no usable context {context}; run `kubespoke kubeconfig {context}`"
        ) from error
    finally:
        logging.root.removeHandler(complaints)
    for complaint in complaints.buffer:
        # On a terminal, the plugin has said why by itself.
        why = complaint.getMessage().partition("exec: process returned ")[2].partition(". ")[2]
        raise KubespokeError(why or f"the context {context} gave no credentials")
    with _connected(settings) as client:
        yield client


@contextmanager
def api_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        passing = not error.status or error.status == 429 or error.status >= 500
        kind = UnavailableError if passing else KubespokeError
        raise kind(f"cannot {doing}: {_message(error)}") from error
    except (HTTPError, TimeoutError) as error:
        raise UnavailableError(
            f"cannot {doing}: the API gave no answer ({type(error).__name__}); "
            "`kubespoke status` shows why"
        ) from error


def _direct() -> Configuration:
    """Deaf to HTTPS_PROXY, as `reach` is. A kubeconfig's own `proxy-url` still counts."""
    return Configuration(proxy="", no_proxy="")


def _connected(settings: Configuration) -> ApiClient:
    # With no way in, the client would try each address of the balancer, several times over.
    server = urlsplit(settings.host)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    connect(server.hostname or "", server.port or 443, tls).close()
    settings.retries = 1
    return _Client(settings)


def _message(error: ApiException) -> str:
    try:
        return str(json.loads(error.body or "")["message"])
    except (ValueError, LookupError, TypeError):
        return f"the API answered {error.status} {error.reason}"
