"""AIS: each source, the running station that passes it on, and our clock against the base stations'."""

import statistics
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from riverlens.ais.decoder import Decoder, broadcast_time
from riverlens.ais.sentences import Message, SentenceReader, Tally
from riverlens.core.clock import EARLIEST_SET_CLOCK, now
from riverlens.core.reports import Report
from riverlens.core.site import Site
from riverlens.daemon.check.findings import Finding, counted, judged
from riverlens.daemon.relay import Line, Status
from riverlens.daemon.tap import Tap
from riverlens.tracking.fleet import FORGET_S
from riverlens.tracking.reception import FEED_DEAD_S

CLOCK_FIX = "Turn on network time (`timedatectl set-ntp true`), or give this machine a GPS or battery clock."
_MOST_CORRUPT = 0.2
"""Of the lines. Noise spoils a few in a hundred."""
_LINES_TO_JUDGE = 10
_CLOCK_SLACK_S = 3.0
"""A base station's time is in whole seconds, and a receiver takes a moment to pass it on."""
_CLOCK_SAMPLES = 9
_ABSURD_S = 366 * 86400.0
"""Base stations at times broadcast an absurd year."""
_STALLED_S = 10.0
_POLL_S = 0.1
_OPEN_FIXES = {
    "udp": "Give an address of this machine, or 0.0.0.0, and a port that no other program listens on.",
    "tcp": "Check the host and port, and that the receiver's server is running.",
    "serial": "Check the device's name, that no other program reads it, and that this user is in the group dialout.",
}
_QUIET_FIX = (
    "The river may just be quiet: try --listen 180. If it stays so, check the antenna, "
    "and that the receiver sends to this address."
)
_GARBLED_FIX = "Set the receiver to send NMEA (!AIVDM). On a serial port, give its speed, such as ?baud=4800."


@dataclass(frozen=True)
class Reception:
    findings: list[Finding]
    reports: list[Report]
    """From every source, in order of time."""
    beside_a_station: bool


def check_radio(site: Site, listen_s: float, stop: threading.Event) -> Reception:
    """What a running station has heard counts toward `listen_s`."""
    lines, began = list[Line](), now()
    with Tap(site, lines.append) as tap:
        tap.settle()
        station = tap.station
        since = {
            source: max(station.started, began - FORGET_S) if station and source in station.feeds else began
            for source in tap.sources
        }
        while any(now() - since[source] < listen_s and not tap.problem_with(source) for source in since):
            if stop.wait(_POLL_S):
                break
        findings, messages = [_station(tap.station, tap.problem)], list[Message]()
        for source in tap.sources:
            tally = Tally()
            reader, own = SentenceReader(tally), [line for line in lines.copy() if line.source == source]
            valid = [message for line in own for message in reader.read(line.text, line.time)]
            if problem := tap.problem_with(source):
                fix = findings[0].fix if problem == tap.problem else _OPEN_FIXES[source.partition(":")[0]]
                findings.append(Finding("ais", "failed", f"{source}: {problem}", fix))
            else:
                findings.append(_source(source, own, valid, tally.corrupt, now() - since[source]))
            messages += valid
    if not tap.sources:
        findings.append(Finding("ais", "skipped", "the site has no ais.sources, so AIS will name no ship"))
    messages.sort(key=lambda message: message.time or 0.0)
    return Reception([*findings, _base_stations(messages)], list(_reports(messages)), station is not None)


def _reports(messages: list[Message]) -> Iterator[Report]:
    return filter(None, map(Decoder(Tally()).decode, messages))


def _station(station: Status | None, problem: str | None) -> Finding:
    if problem:
        return Finding("station", "failed", problem, "Run this as the station's user. If it hangs, restart it.")
    if station is None:
        return Finding("station", "skipped", "none is running")
    stalled_s = now() - station.judged
    doubts = [
        (stalled_s > _STALLED_S, f"it has done nothing for {stalled_s:.0f} s", "See its log, and restart it."),
        (
            bool(lost := {name: source for name, source in station.sources.items() if source.state == "lost"}),
            "; ".join(f"{name}: {(source.detail or 'lost').rstrip('.')}" for name, source in lost.items()),
            "If that device passes its test here, restart the station: it reads the site file only when it starts.",
        ),
    ]
    states = (f"{name} {source.state}" for name, source in station.sources.items())
    return judged("station", ", ".join(("running", *states)), doubts)


def _source(source: str, lines: list[Line], valid: list[Message], corrupt: int, span_s: float) -> Finding:
    if not valid:
        found = f"{source}: no valid AIS sentence in {span_s:.0f} s"
        # A receiver's GPS and status sentences show that the link is sound.
        if garbled := [line for line in lines if not (line.text.startswith("$") and line.text.isprintable())]:
            found += f", but {counted(len(garbled), 'other line')}"
            return Finding("ais", "failed" if len(garbled) >= _LINES_TO_JUDGE else "warning", found, _GARBLED_FIX)
        return Finding("ais", "warning", found, _QUIET_FIX)
    ships, quiet_s = {report.mmsi for report in _reports(valid)}, now() - (valid[-1].time or 0.0)
    doubts = [
        (quiet_s > FEED_DEAD_S, f"none in the last {quiet_s:.0f} s", _QUIET_FIX),
        (
            len(lines) >= _LINES_TO_JUDGE and corrupt > _MOST_CORRUPT * len(lines),
            f"{corrupt} of {len(lines)} lines are corrupt",
            "Check the cable and the antenna, and that no other program reads the port.",
        ),
    ]
    found = f"{source}: {counted(len(valid), 'valid message')} and {counted(len(ships), 'ship')} in {span_s:.0f} s"
    return judged("ais", found, doubts)


def _base_stations(messages: list[Message]) -> Finding:
    errors_s = [
        message.time - utc
        for message in messages
        if message.time and (utc := broadcast_time(message)) and utc >= EARLIEST_SET_CLOCK
        if message.time < EARLIEST_SET_CLOCK or abs(message.time - utc) < _ABSURD_S
    ]
    if not errors_s:
        return Finding("ais_clock", "skipped", "no base station gave the time")
    error_s = statistics.median_low(errors_s[-_CLOCK_SAMPLES:])
    found = f"our clock is {abs(error_s):.1f} s {'ahead of' if error_s > 0 else 'behind'} the base stations' UTC"
    fix = f"{CLOCK_FIX} If the clock is right, the feed is delayed or the base station is wrong."
    return judged("ais_clock", found, [(abs(error_s) > _CLOCK_SLACK_S, "events will bear the wrong time", fix)])
