"""Relays one loopback connection to a TLS server whose certificate is pinned by its fingerprint.

FFmpeg cannot pin. It rejects a certificate that is expired or that has an IP address only as its common name, as
cameras' own certificates do. The relay is a separate process, since a thread would wait for the GIL at each RTP
packet, and it imports only the standard library.
"""

import hashlib
import selectors
import socket
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TIMEOUT_S = 8.0
"""For the client to connect, and for the server's handshake."""
_BUFFER_BYTES = 65536
"""Larger than a TLS record, so that no decrypted data stays buffered after a read."""


@contextmanager
def open_tunnel(host: str, port: int, fingerprint: str) -> Iterator[int]:
    """Yield the loopback port that leads to `host`:`port`. `fingerprint` is the certificate's SHA-256, in hex."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-I", "-S", __file__, str(listener.fileno()), host, str(port), fingerprint]
        # Its own session keeps Ctrl-C from ending the stream before the parent has closed it.
        with subprocess.Popen(command, pass_fds=[listener.fileno()], start_new_session=True) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)  # lets the client's TEARDOWN through
                process.kill()


def relay_connection(listener: socket.socket, host: str, port: int, fingerprint: str) -> None:
    """Copy bytes both ways until either side closes. Nothing is sent to a server with another certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # the fingerprint comparison replaces chain verification
    listener.settimeout(_TIMEOUT_S)
    with (
        listener.accept()[0] as client,
        context.wrap_socket(socket.create_connection((host, port), _TIMEOUT_S), server_hostname=host) as server,
        selectors.DefaultSelector() as selector,
    ):
        if hashlib.sha256(server.getpeercert(binary_form=True) or b"").hexdigest() != fingerprint:
            return
        server.setblocking(False)  # a readable TLS socket may hold a partial record or a session ticket
        selector.register(client, selectors.EVENT_READ, (client, server))
        selector.register(server, selectors.EVENT_READ, (server, client))
        while True:
            for key, _ in selector.select():
                source, destination = key.data
                with suppress(ssl.SSLWantReadError):
                    if not (data := source.recv(_BUFFER_BYTES)):
                        return
                    destination.sendall(data)


if __name__ == "__main__":
    with suppress(OSError):  # the client sees its connection close, and reports that
        relay_connection(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], int(sys.argv[3]), sys.argv[4])
