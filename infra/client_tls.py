"""Showing a certificate whose key is only in memory."""

import ssl
import tempfile
from pathlib import Path

from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair


def present(tls: ssl.SSLContext, leaf: KeyPair) -> None:
    try:
        # The ssl module reads keys only from files.
        with tempfile.TemporaryDirectory() as private:
            pair = Path(private, "client.pem")
            pair.write_text(leaf.certificate + leaf.key)
            tls.load_cert_chain(pair)
    except OSError as error:
        raise KubespokeError(
            f"cannot write a temporary file: {error.strerror}; make room, or set TMPDIR"
        ) from error
