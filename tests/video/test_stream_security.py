"""TLS and digest logins of cameras, against MediaMTX and the simulated ONVIF device."""

import hashlib
import re
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import parse_http_list, parse_keqv_list

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import GlobalCamera, LocalCamera
from riverlens.core.tls import TrustStore
from riverlens.daemon.check.streams import StreamWatch
from riverlens.daemon.recorder import camera_keys
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.sim.broker import free_port
from riverlens.sim.head import Head
from riverlens.sim.onvif_server import OnvifDevice, soap_server
from riverlens.sim.rtsp import rtsp_server
from riverlens.sim.virtual import local_camera_keys
from riverlens.video.live import open_stream
from riverlens.video.tls_tunnel import open_tunnel
from tests.daemon.bank import filming, grey

USERNAME, PASSWORD = "operator", "p@ss!word"
FRAME_SIZE = (160, 96)


def write_self_signed_certificate(path, common_name="IP Camera", expiry_year=2100):
    """Write the key and a certificate without alternative names, as a camera's web page creates it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    validity = datetime(1970, 1, 2, tzinfo=UTC), datetime(expiry_year, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity).sign(key, hashes.SHA256())
    encoding = serialization.Encoding.PEM
    key_pem = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(key_pem + certificate.public_bytes(encoding))
    return path


def write_issued_certificate(directory, host):
    """Return the server's key and certificate file, and the authority's certificate file."""
    authority, server_file, ca_file = trustme.CA(), directory / "server.pem", directory / "authority.pem"
    authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(server_file)
    authority.cert_pem.write_to_path(ca_file)
    return server_file, ca_file


@contextmanager
def serve_stream(server_file=None, login=(USERNAME, PASSWORD)):
    """Yield the URL of a stream on MediaMTX; with `server_file`, its `rtsps://` URL."""
    tls_port = free_port()
    with (
        rtsp_server(free_port(), login, server_file and (tls_port, server_file)) as server,
        filming(server, lambda: grey(100, FRAME_SIZE), gap_s=0.2) as url,
    ):
        yield f"rtsps://127.0.0.1:{tls_port}{urlsplit(url).path}" if server_file else url


def read_frame_size(url, ca_file=None, password=PASSWORD):
    camera = GlobalCamera(url=url, username=USERNAME, password=password, ca_file=ca_file)
    with open_stream(camera.require_url(), camera.trust_store) as container:
        frame = next(container.decode(video=0))
    return frame.width, frame.height


@contextmanager
def serve_onvif(server_file):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    with soap_server(device := OnvifDevice(Head(lambda: 0.0)), tls_context=context) as address:
        yield device, context, local_camera_keys(address)


@pytest.mark.parametrize(("common_name", "expiry_year"), [("IP Camera", 2100), ("127.0.0.1", 1973)])
def test_stream_accepts_the_named_certificate_whatever_its_name_and_dates(tmp_path, common_name, expiry_year):
    certificate = write_self_signed_certificate(tmp_path / "camera.pem", common_name, expiry_year)
    with serve_stream(certificate) as url:
        assert read_frame_size(url, certificate) == FRAME_SIZE
        with pytest.raises(LoginRefusedError, match=url):
            read_frame_size(url, certificate, password="incorrect")


def test_check_names_the_cause_and_the_fix_for_an_untrusted_certificate(tmp_path):
    other_certificate = write_self_signed_certificate(tmp_path / "other.pem")
    with serve_stream(write_self_signed_certificate(tmp_path / "camera.pem")) as url:
        for ca_file in None, other_certificate:
            finding = StreamWatch("local_camera", url, 2, TrustStore("local_camera", ca_file)).run()
            assert finding.status == "failed" and re.search("not trusted.*self.signed certificate", finding.found)
            assert "local_camera.ca_file" in finding.fix and f"-connect {urlsplit(url).netloc}" in finding.fix


def test_authority_is_trusted_only_for_the_host_in_the_certificate(tmp_path):
    server_file, ca_file = write_issued_certificate(tmp_path, "127.0.0.1")
    with serve_stream(server_file) as url, serve_onvif(server_file) as (_, _, keys):
        assert read_frame_size(url, ca_file) == FRAME_SIZE
        assert OnvifClient(LocalCamera(**keys, ca_file=ca_file)).position()
        with pytest.raises(RiverlensError, match="not valid for 'localhost'"):
            read_frame_size(url.replace("127.0.0.1", "localhost"), ca_file)


def test_tunnel_sends_nothing_to_a_server_with_another_certificate(tmp_path):
    with (
        serve_onvif(write_self_signed_certificate(tmp_path / "camera.pem")) as (_, _, keys),
        open_tunnel("127.0.0.1", urlsplit(keys["onvif"]).port, "00" * 32) as port,
        socket.create_connection(("127.0.0.1", port), 10) as client,
    ):
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        response = b""
        with suppress(ConnectionResetError):
            response = client.recv(100)
    assert response == b""


@pytest.mark.parametrize("is_pinned", [True, False])
def test_onvif_over_https_verifies_every_connection(tmp_path, is_pinned):
    server_file, ca_file = write_issued_certificate(tmp_path, "127.0.0.1")
    if is_pinned:
        server_file = ca_file = write_self_signed_certificate(tmp_path / "camera.pem", expiry_year=1973)
    with serve_onvif(server_file) as (device, context, keys):
        with pytest.raises(RiverlensError, match=r"not trusted.*local_camera\.ca_file"):
            OnvifClient(LocalCamera(**keys))
        assert not device.operations
        client = OnvifClient(LocalCamera(**keys, ca_file=ca_file))
        assert client.position()
        context.load_cert_chain(write_self_signed_certificate(tmp_path / "other.pem"))
        with pytest.raises(RiverlensError, match="certificate has changed"):
            client.position()
    assert device.operations["GetStatus"] == 1


def test_invalid_ca_file_and_plain_port_are_named(tmp_path):
    (text_file := tmp_path / "text.pem").write_text("text")
    with soap_server(OnvifDevice(Head(lambda: 0.0))) as address:
        expected = {tmp_path / "missing.pem": "cannot be read", text_file: "no valid PEM", None: "handshake.*failed"}
        for ca_file, message in expected.items():
            with pytest.raises(RiverlensError, match=message):
                read_frame_size(address.replace("http", "rtsps"), ca_file)


def test_ca_file_is_neither_a_mapping_key_nor_part_of_a_recording():
    assert LocalCamera(onvif="https://127.0.0.1", ca_file="camera.pem").mapping_keys == {}
    assert camera_keys(GlobalCamera(ca_file="camera.pem")) == {}


def compute_sha256_response(method, fields):
    """Return the digest that RFC 7616 expects for the fields of an Authorization header."""

    def hash_parts(*parts):
        return hashlib.sha256(":".join(parts).encode()).hexdigest()

    nonces = [fields[name] for name in ("nonce", "nc", "cnonce", "qop") if name in fields]
    return hash_parts(hash_parts(USERNAME, "camera", PASSWORD), *nonces, hash_parts(method, fields["uri"]))


@contextmanager
def serve_digest_proxy(upstream_url, challenges):
    """Yield a URL that forwards only requests with a correct SHA-256 digest. MediaMTX itself offers only MD5."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(upstream_url).port)) as upstream, suppress(OSError):
                threading.Thread(target=self.forward_responses, args=(upstream,), daemon=True).start()
                while request := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")).decode():
                    header = re.search("Authorization: Digest (.*)\r", request)
                    fields = parse_keqv_list(parse_http_list(header[1])) if header else None
                    if fields and fields["response"] == compute_sha256_response(request.split()[0], fields):
                        upstream.sendall(f"{request.replace(header[0] + chr(10), '')}\r\n".encode())
                        continue
                    lines = [f'WWW-Authenticate: Digest realm="camera", nonce="1", {item}' for item in challenges]
                    lines = ["RTSP/1.0 401 Unauthorized", re.search("CSeq: [0-9]+", request)[0], *lines, "\r\n"]
                    self.wfile.write("\r\n".join(lines).encode())

        def forward_responses(self, upstream):
            with suppress(OSError):
                while data := upstream.recv(65536):
                    self.request.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"rtsp://127.0.0.1:{server.server_address[1]}{urlsplit(upstream_url).path}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "challenges",
    [['algorithm="SHA-256"'], ['algorithm=SHA-256, qop="auth"'], ['algorithm="MD5"', 'algorithm="SHA-256"']],
)
def test_stream_logs_in_with_a_sha256_digest(challenges):
    with serve_stream(login=None) as upstream_url, serve_digest_proxy(upstream_url, challenges) as url:
        assert read_frame_size(url) == FRAME_SIZE
        with pytest.raises(LoginRefusedError):
            read_frame_size(url, password="incorrect")
