import os
import pty
import socket

from riverlens.ais.feeds import Feed
from riverlens.sim.broker import free_port
from tests.servers import wait_until


def feed_into(lines, url):
    return Feed(url, lambda _url, line, _time: lines.append(line))


def test_udp_needs_no_newline_and_outlives_an_empty_datagram():
    lines, port = [], free_port(socket.SOCK_DGRAM)
    with feed_into(lines, f"udp://127.0.0.1:{port}"), socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind(("127.0.0.1", 0))
        wait_until(lambda: sender.sendto(b"hello", ("127.0.0.1", port)) and lines)
        for datagram in b"", b"one\r\ntwo":
            sender.sendto(datagram, ("127.0.0.1", port))
        wait_until(lambda: lines[-2:] == ["one", "two"])


def test_tcp_joins_split_lines_bounds_endless_ones_and_reconnects():
    lines = []
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        feed_into(lines, f"tcp://127.0.0.1:{server.getsockname()[1]}"),
    ):
        for pieces in (b"o", b"ne\r\nlost half"), (b"x" * 1_000_000, b"\ntwo\n"):
            with server.accept()[0] as link:
                for piece in pieces:
                    link.sendall(piece)
        wait_until(lambda: len(lines) == 3)
    assert (lines[0], len(lines[1]), lines[2]) == ("one", 1024, "two")


def test_a_serial_port_is_read():
    lines, (receiver, port) = [], pty.openpty()
    with feed_into(lines, f"serial://{os.ttyname(port)}?baud=4800"):
        wait_until(lambda: os.write(receiver, b"one\r\n") and lines)
    os.close(receiver)
    os.close(port)
    assert lines[-1] == "one"
