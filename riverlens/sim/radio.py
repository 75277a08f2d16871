"""AIS as a receiver on the bank would print it: at real rates, with real faults."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from random import Random
from typing import Any

import numpy as np
from pyais import encode_dict

from riverlens.ais.decoder import Decoder
from riverlens.ais.sentences import SentenceReader, Tally
from riverlens.core.geometry import KNOT_M_S, bearing_of, unit_vector
from riverlens.core.reports import Fix, Heard, Particulars, Report
from riverlens.sim.river import River, Voyage

LEAD_IN_S = 420.0
"""How long before it passes a ship is first heard."""
_POSITION_EVERY_S, _CLASS_B_EVERY_S, _STATIC_EVERY_S, _BASE_STATION_EVERY_S = 10.0, 30.0, 360.0, 10.0
_LOST, _GARBLED, _ECHOED = 0.08, 0.01, 0.05
_GPS_BIAS_M, _GPS_NOISE_M, _GPS_NOISE_M_S = 2.5, 1.5, 0.07
"""On each axis: a receiver's error throughout a voyage, and each fix's own in place and velocity."""
_BASE_STATION = 2268240
_TYPE_5_FIELDS = ("ship_type", "to_bow", "to_stern", "to_port", "to_starboard", "draught")


def sentences(heard: Heard) -> list[str]:
    """A report as NMEA. A message with no report becomes a base station's."""
    time, report = heard.time, heard.report
    moment = datetime.fromtimestamp(time, UTC)
    messages: list[dict[str, Any]] = []
    if report is None:
        clock = {unit: getattr(moment, unit) for unit in ("year", "month", "day", "hour", "minute", "second")}
        messages.append({"type": 4, "lat": 91, "lon": 181, **clock})
    if report and (fix := report.fix):
        unavailable = zip(("lat", "lon", "speed", "course", "heading"), fix, (91, 181, 102.3, 360, 511), strict=False)
        messages.append(
            {"type": 1, "second": moment.second}
            | {name: blank if value is None else value for name, value, blank in unavailable}
        )
    if report and (ship := report.particulars):
        voyage = {"shipname": ship.name} | {name: getattr(ship, name) for name in _TYPE_5_FIELDS}
        inland = {"vin": ship.eni} | {name: getattr(ship, f"inland_{name}") for name in ("length", "beam", "draught")}
        for head, body in (({"type": 5}, voyage), ({"type": 8, "dac": 200, "fid": 10}, inland)):
            if known := {name: value for name, value in body.items() if value is not None}:
                messages.append(head | known)
    mmsi = report.mmsi if report else _BASE_STATION
    return [
        line
        for fields in messages
        for line in encode_dict(
            fields | {"mmsi": mmsi}, sentence_type="VDM", seq_id=None if fields["type"] != 5 else mmsi % 10
        )
    ]


def receive(river: River) -> Iterator[tuple[float, str]]:
    """Timed lines, from before the river's start to its end."""
    random = Random(f"radio {river.seed}")
    beats = (
        Heard(river.start + time_s, None)
        for time_s in np.arange(-LEAD_IN_S, river.duration_s, _BASE_STATION_EVERY_S).tolist()
    )
    ships = (_broadcast(voyage, river) for voyage in river.voyages if voyage.role == "ais")
    for heard in heapq.merge(beats, *ships, key=lambda heard: heard.time):
        for line in sentences(heard) * (0 if random.random() < _LOST else 2 if random.random() < _ECHOED else 1):
            yield heard.time, f"{line[:20]}{line[21:]}" if random.random() < _GARBLED else line


def hear(river: River) -> Iterator[Heard]:
    """The same lines, as a station reads them."""
    tally = Tally()
    reader, decoder = SentenceReader(tally), Decoder(tally)
    return (
        Heard(time, decoder.decode(message)) for time, line in receive(river) for message in reader.read(line, time)
    )


def _broadcast(voyage: Voyage, river: River) -> Iterator[Heard]:
    hull, random = voyage.hull, Random(f"transponder {voyage.hull.seed}")
    every_s = _CLASS_B_EVERY_S if random.random() < 0.2 else _POSITION_EVERY_S
    has_compass, is_inland = random.random() < 0.15, random.random() < 0.4
    bias_m = np.array([random.gauss(0, _GPS_BIAS_M), random.gauss(0, _GPS_BIAS_M)])
    if route := voyage.route:
        reports_s, particulars_s = (np.add(times, voyage.abeam_s) for times in (route.reports_s, route.particulars_s))
        declared = route.particulars
    else:
        first_s, last_s = voyage.abeam_s - LEAD_IN_S + random.uniform(0, every_s), voyage.in_sight_s[1] + 15
        reports_s = np.arange(first_s, last_s, every_s)
        particulars_s = np.arange(first_s + random.uniform(0, _STATIC_EVERY_S), last_s, _STATIC_EVERY_S)
        inland = Particulars(None, None, eni=f"0{1_800_000 + hull.seed}", inland_draught=hull.draught_m)
        inland = replace(inland, inland_length=hull.length_m, inland_beam=hull.beam_m)
        declared = hull.particulars.updated(inland) if is_inland else hull.particulars
    reports = [Report(river.start + time_s, hull.mmsi, None, declared) for time_s in particulars_s.tolist()]
    for time_s in reports_s.tolist():
        taken_s = time_s - random.random()  # a fix is up to a second old when it is sent
        ship = voyage.placed(taken_s)
        velocity = voyage.placed(taken_s + 0.5).centre - voyage.placed(taken_s - 0.5).centre
        velocity += [random.gauss(0, _GPS_NOISE_M_S), random.gauss(0, _GPS_NOISE_M_S)]
        antenna = ship.centre + (hull.to_stern_m - hull.length_m / 2) * unit_vector(ship.heading_deg)
        point = antenna + bias_m + [random.gauss(0, _GPS_NOISE_M), random.gauss(0, _GPS_NOISE_M)]
        fix = Fix(
            *river.bank.pose.to_globe(point),
            round(math.hypot(*velocity) / KNOT_M_S, 1),
            round(float(bearing_of(velocity)), 1) % 360,
            round(ship.heading_deg) % 360 if has_compass else None,
        )
        reports.append(Report(river.start + time_s, hull.mmsi, fix))
    return iter(sorted((Heard(report.time or 0.0, report) for report in reports), key=lambda heard: heard.time))
