"""Verification of a camera's TLS certificate, for `https://` and `rtsps://` URLs."""

import hashlib
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from riverlens.core.errors import RiverlensError
from riverlens.core.sized import read_at_most
from riverlens.core.urls import port_of

_HANDSHAKE_TIMEOUT_S = 4.0
_MAX_CA_FILE_BYTES = 2_000_000
"""Ten times a system's bundle of authorities."""
_PEM_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


@dataclass(frozen=True)
class TrustStore:
    """The certificates that one camera is verified against."""

    section: str = "global_camera"
    """The camera's section of the site file, for messages."""
    ca_file: Path | None = None
    """PEM certificates: the camera's own, or its authority's. None selects the system's authorities."""

    def create_context(self) -> ssl.SSLContext:
        """Return a client context that verifies the chain and the host name."""
        context = ssl.create_default_context(cadata=b"".join(self._read_certificates()) or None)
        # Python 3.13 turns this on, which rejects the authorities that `openssl req -x509` creates.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def verify_server(self, url: str) -> str | None:
        """Verify the certificate of the server at `url`, without sending credentials.

        Returns its SHA-256 fingerprint if `ca_file` contains that exact certificate. The caller must then pin it:
        its names and dates are irrelevant, and on cameras usually wrong. Returns None if an authority issued it for
        the URL's host. Raises `RiverlensError` if it is untrusted, and `OSError` if the server is unreachable.
        """
        parts, trusted_certificates = urlsplit(url), self._read_certificates()
        host, port = parts.hostname or "", port_of(url)
        endpoint = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            pem = ssl.get_server_certificate((host, port), timeout=_HANDSHAKE_TIMEOUT_S)
            digest = hashlib.sha256(certificate := ssl.PEM_cert_to_DER_cert(pem)).digest()
            if certificate in trusted_certificates:
                return digest.hex()
            with socket.create_connection((host, port), _HANDSHAKE_TIMEOUT_S) as connection:
                self.create_context().wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLCertVerificationError as error:
            raise RiverlensError(
                f"The TLS certificate of {endpoint} is not trusted by "
                f"{self.ca_file or 'the authorities of this system'}: {error.verify_message.rstrip('.')}. "
                f"Save it with `openssl s_client -connect {endpoint} </dev/null | openssl x509 > {self.section}.pem` "
                f'and set {self.section}.ca_file = "{self.section}.pem". First confirm on the camera that its '
                f"SHA-256 fingerprint is {digest.hex(':').upper()}."
            ) from None
        except ssl.SSLError as error:
            raise RiverlensError(
                f"The TLS handshake with {endpoint} failed: {error.reason or error.strerror}. Check that the camera "
                f"serves {parts.scheme}:// on port {port}, with TLS 1.2 or later and a key of at least 2048 bits."
            ) from None
        return None

    def _read_certificates(self) -> list[bytes]:
        """Return the DER certificates in `ca_file`. It is read at each connection, so a renewal needs no restart."""
        if self.ca_file is None:
            return []
        try:
            text = read_at_most(self.ca_file, _MAX_CA_FILE_BYTES, "a certificate file").decode("latin-1")
            certificates = [ssl.PEM_cert_to_DER_cert(pem) for pem in _PEM_CERTIFICATE.findall(text)]
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(certificates))
        except (ssl.SSLError, ValueError):
            raise RiverlensError(
                f"{self.section}.ca_file {self.ca_file} has no valid PEM certificate. "
                "Convert a DER file with `openssl x509 -inform der -in FILE`."
            ) from None
        except OSError as error:
            raise RiverlensError(
                f"{self.section}.ca_file {self.ca_file} cannot be read: {error.strerror}. "
                "Correct the path, or let the user that runs riverlens read the file."
            ) from None
        return certificates


SYSTEM_TRUST_STORE = TrustStore()
