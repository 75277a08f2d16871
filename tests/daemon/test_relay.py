"""The socket through which a running station passes on its AIS."""

import socket
import time
from contextlib import ExitStack, contextmanager

from riverlens.core.clock import now
from riverlens.core.events import SourceState
from riverlens.core.site import Site
from riverlens.daemon.relay import FILE_NAME, Relay, address_in
from riverlens.daemon.tap import Tap
from tests.daemon.bank import send, udp_source
from tests.servers import wait_until


def site_in(folder, *sources):
    folder.mkdir(parents=True, exist_ok=True)
    return Site(station={"id": "a", "data_dir": folder}, global_camera={"url": "a.mp4"}, ais={"sources": sources})


@contextmanager
def station(site, heard=None):
    """Yields the relay, with its feeds running."""
    relay = Relay(site.station.data_dir, site.ais.sources, lambda _, text, __: heard is None or heard.append(text))
    with ExitStack() as threads:
        for thread in relay, *relay.feeds:
            threads.enter_context(thread)
        wait_until(lambda: all(feed.opened for feed in relay.feeds))
        yield relay


def test_a_reader_gets_the_backlog_the_states_and_new_lines_in_a_deep_folder(tmp_path):
    site, lines = site_in(tmp_path / ("deep" * 40), source := udp_source()), []
    with station(site) as relay:
        relay.report(now(), {"ais": SourceState(state="ok")})
        relay._hear(source, "forgotten", now() - 1700)
        relay._hear(source, "moored", moored := now() - 700)
        with Tap(site, lines.append) as tap:
            tap.settle()
            assert (lines, tap.station.sources["ais"].state) == ([(source, "moored", moored)], "ok")
            send(source, "new \xff")
            wait_until(lambda: len(lines) == 2)
    assert lines[1].text == "new \xff"
    assert not (site.station.data_dir / FILE_NAME).exists()


def test_a_stuck_reader_delays_neither_the_station_nor_another_reader(tmp_path):
    site, lines = site_in(tmp_path, source := udp_source()), []
    with station(site) as relay, socket.socket(socket.AF_UNIX) as stuck, Tap(site, lines.append) as tap:
        with address_in(tmp_path) as address:
            stuck.connect(address)
        tap.settle()
        began = time.monotonic()
        for _ in range(10_000):  # far more than a socket holds
            relay._hear(source, "x" * 500, now())
        assert time.monotonic() - began < 3
        wait_until(lambda: len(lines) == 10_000, 8)


def test_the_sources_pass_to_a_station_that_starts_after_a_kill_and_back_when_it_stops(tmp_path):
    site, lines, heard = site_in(tmp_path, source := udp_source()), [], []
    with socket.socket(socket.AF_UNIX) as killed, address_in(tmp_path) as address:
        killed.bind(address)

    def passed_on(text):
        return wait_until(lambda: send(source, text) or text in [line.text for line in lines])

    with Tap(site, lines.append) as tap:
        tap.settle()
        assert (tap.station, tap.problem_with(source)) == (None, None)
        passed_on("alone")
        with station(site, heard):
            passed_on("through the station")
            assert "through the station" in heard
        passed_on("alone again")


def test_a_source_that_was_added_since_the_station_started_is_opened(tmp_path):
    old, new, lines = udp_source(), udp_source(), []
    with station(site_in(tmp_path, old)), Tap(site_in(tmp_path, old, new), lines.append) as tap:
        tap.settle()
        send(old, "one")
        send(new, "two")
        wait_until(lambda: len(lines) == 2)
    assert {line[:2] for line in lines} == {(old, "one"), (new, "two")}
