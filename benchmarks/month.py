"""A simulated month of 300 hulls that no model was trained on: who is named by looks, and who wrongly.

Usage: python -m benchmarks.month [SEED [FOLDER]]. With FOLDER, the station's store and site file stay there.
"""

import sys
import tempfile
import uuid
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from riverlens.core.clock import parse_time
from riverlens.core.events import PassageEvent
from riverlens.core.site_file import load_site, write_site
from riverlens.daemon.logbook import Logbook
from riverlens.inference.networks import Networks
from riverlens.sim.hulls import Hull
from riverlens.sim.month import FPS, Trip, plan_trips, run_trips
from riverlens.sim.river import Bank
from riverlens.store.store import Store

SEED, HULLS, DAYS, TRIPS_A_DAY = 257, 300, 30, 60
START = parse_time("2026-06-01T05:00:00Z")


def run(trips: Sequence[Trip], folder: Path) -> None:
    camera = {"url": "simulated", "analysis_fps": FPS, **Bank().surveyed()}
    if not (path := folder / "site.toml").exists():
        write_site(path, {"station": {"id": "month"}, "global_camera": camera})
    site = load_site(path, environment={})
    with closing(Store(site.station.data_dir, uuid.UUID(int=0))) as store:
        networks = Networks.load(site.models, site.station.data_dir)
        station = run_trips(trips, site, networks, Logbook(store, "sim", "month", lambda event: None))
        print(station.recogniser.examiner.levels)
        report(trips, list(store.passage_events()))


def report(trips: Sequence[Trip], events: Sequence[PassageEvent]) -> None:
    """A passage is right by its `passage.ended`, and wrong if any of its events is."""
    starts, histories = [trip.river.start for trip in trips], defaultdict(list)
    for event in events:
        histories[bisect(starts, parse_time(event.started)) - 1].append(event)
    # A vessel id belongs to the hull whose passage first ended with it.
    owners = {event.identity.vessel: None for event in events}
    for number in sorted(histories, reverse=True):
        owners |= {
            event.identity.vessel: trips[number].hull for event in histories[number] if event.event == "passage.ended"
        }
    by_looks = [
        number for number, history in histories.items() if any(_by_looks(event) and event.is_open for event in history)
    ]
    first_named = min(by_looks, default=len(trips))
    print(f"{len(trips)} voyages, {len({event.passage for event in events})} passages.")
    print(f"The first name by looks came on day {first_named // TRIPS_A_DAY + 1}.")
    designs = Counter(hull.design or hull.seed for hull in {trip.hull for trip in trips})
    counts, heard, seen = defaultdict[str, list[bool]](list), set[Hull](), set[Hull]()
    for number, (hull, transponder) in enumerate((trip.hull, trip.transponder) for trip in trips):
        ended = [event for event in histories[number] if event.event == "passage.ended"]
        latest = {event.passage: event for event in histories[number]}.values()
        at_once, flagged = (any("appearance_mismatch" in event.flags for event in some) for some in (ended, latest))
        named = any(_by_looks(event) and owners[event.identity.vessel] == hull for event in ended)
        wrong = any(_misnamed(event, hull, owners) for event in histories[number])
        if transponder == "borrowed":
            counts["Borrowed MMSIs flagged"].append(flagged)
            counts["Borrowed MMSIs flagged by the passage's end, not by a correction"].append(at_once)
        elif transponder == "on":
            counts["Honest ships flagged"].append(flagged or at_once)
        elif hull in heard:
            counts["Silent returning ships named"].append(named)
            counts["Silent returning ships named wrongly"].append(wrong)
            if number >= first_named:
                counts["Silent returning ships named, once names had begun"].append(named)
                sister = designs[hull.design or hull.seed] > 1
                counts[f"  of those, with {'a' if sister else 'no'} sister"].append(named)
        else:
            counts["Strangers named wrongly"].append(wrong)
            if number >= first_named:
                counts["Strangers named wrongly, once names had begun"].append(wrong)
            if hull not in seen:
                counts["New strangers given an id"].append(any(event.identity.vessel for event in ended))
            elif number >= first_named:
                counts["Returning strangers known again"].append(named)
            if corrected := [event for event in histories[number] if event.event == "passage.corrected"]:
                counts["Strangers' passages corrected rightly"].append(corrected[-1].identity.mmsi == hull.mmsi)
        seen.add(hull)
        heard |= {hull} if transponder == "on" else set()
    for title, results in sorted(counts.items()):
        print(f"{title}: {sum(results)} of {len(results)} ({sum(results) / len(results):.1%})")


def _by_looks(event: PassageEvent) -> bool:
    return event.identity.source == "appearance"


def _misnamed(event: PassageEvent, hull: Hull, owners: dict[str | None, Hull | None]) -> bool:
    identity = event.identity
    return _by_looks(event) and (identity.mmsi != hull.mmsi if identity.mmsi else owners[identity.vessel] != hull)


if __name__ == "__main__":
    month = plan_trips(int(sys.argv[1]) if sys.argv[1:] else SEED, START, HULLS, DAYS, TRIPS_A_DAY)
    with tempfile.TemporaryDirectory() as scratch:
        (kept := Path(sys.argv[2] if sys.argv[2:] else scratch)).mkdir(exist_ok=True)
        run(month, kept)
