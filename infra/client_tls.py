"""TLS contexts for the clients of a cluster's servers, which have private CAs."""

from __future__ import annotations

import ssl
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from infra.errors import KubespokeError

if TYPE_CHECKING:  # small daemons import this module, and need not load cryptography
    from infra.keys.certificates import KeyPair


def trusting(bundle: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=bundle)
    return tls


def from_files(
    bundle: str | Path, certificate: str | Path | None = None, key: str | Path | None = None
) -> ssl.SSLContext:
    """Trusts only the CAs in `bundle`, and presents the client certificate if one is given."""
    tls = ssl.create_default_context(cafile=bundle)
    if certificate:
        tls.load_cert_chain(certificate, key)
    return tls


def unverified() -> ssl.SSLContext:
    """Accepts any server."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def present(tls: ssl.SSLContext, pair: KeyPair) -> None:
    """Makes the context present a client certificate whose key is only in memory."""
    try:
        # The ssl module reads keys only from files.
        with tempfile.TemporaryDirectory() as private:
            file = Path(private, "client.pem")
            file.write_text(pair.certificate + pair.key)
            tls.load_cert_chain(file)
    except OSError as error:
        raise KubespokeError(
            f"cannot write a temporary file: {error.strerror}; make room, or set TMPDIR"
        ) from error
