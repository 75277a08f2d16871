"""The log's views and a ferry's corrections, in a store of 100,000 made-up passages."""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from riverlens.core import corrections as asked
from riverlens.core.clock import iso, zone_named
from riverlens.core.events import PassageEvent
from riverlens.core.reports import TYPE_LABELS, Particulars
from riverlens.core.site import Site
from riverlens.core.views import Query
from riverlens.daemon.desk import Desk
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.inference.networks import Networks
from riverlens.store.erasure import sweep
from riverlens.store.gallery import insert_vector
from riverlens.store.reader import Reader
from riverlens.store.scrubbing import scrub
from riverlens.store.store import IMAGE_URL, Store

START, GAP_S, VESSELS = 1780300800.0, 900.0, 8000
FERRY_MMSI = 226_000_000


def fill(store: Store, passages: int, ferry_trips: int) -> None:
    """Three events and two pictures a passage. Only the ferry's pictures have vectors, and none has a file."""
    random, vector = Random(0), np.full(2304, 1 / 48)
    store.database.execute("PRAGMA synchronous = OFF")
    for number in range(VESSELS):
        store.save_particulars(FERRY_MMSI + number, Particulars(name=f"RIVER STAR {number}"))
    for first in range(0, passages, 1000):
        ended = []
        for number in range(first, min(first + 1000, passages)):
            ship = 0 if number % (passages // ferry_trips) == 0 else random.randrange(1, VESSELS)
            ended.append(_passage(store, number, ship, random))
        with store.database as database:
            for name in "passage.started", "passage.identified", "passage.ended":
                store.append([event.model_copy(update={"event": name}) for event in ended])
            for event in ended:
                for image in (url.removeprefix(IMAGE_URL) for url in event.images):
                    row = image, event.passage, event.time, event.identity.vessel
                    database.execute("INSERT INTO close_ups VALUES (?, ?, ?, 'local', ?, 'whole', 1)", row)
                    if event.identity.mmsi == FERRY_MMSI:
                        insert_vector(database, image, "model", vector)
    store.database.execute("PRAGMA synchronous = FULL")


def _passage(store: Store, number: int, ship: int, random: Random) -> PassageEvent:
    passage, started, way = store.derive_id(number), START + GAP_S * number, random.randrange(2)
    identity = {"vessel": store.derive_id("vessel", FERRY_MMSI + ship), "mmsi": FERRY_MMSI + ship, "source": "ais"}
    return PassageEvent.model_validate(
        {
            "mode": "live",
            "station": "bench",
            "time": iso(started + 90),
            "event": "passage.ended",
            "passage": passage,
            "started": iso(started),
            "outcome": "transit",
            "ais": "linked",
            "identity": identity | {"name": f"RIVER STAR {ship}", "confidence": 0.99},
            "type": {"label": TYPE_LABELS[ship % 5], "confidence": 0.9, "source": "ais", "because": "length > 57.5"},
            "motion": {"latitude": 49.1, "longitude": 1.5, "direction": ("left_to_right", "right_to_left")[way]},
            "measured_length_m": 84,
            "crossings": [{"line": "bridge", "time": iso(started + 40), "direction": ("upstream", "downstream")[way]}],
            "flags": ["moored"] * (number % 50 == 1),
            "images": [f"{IMAGE_URL}{iso(started)[:10]}/{passage}-{shot}.jpg" for shot in (1, 2)],
        }
    )


def report(title: str, job: Callable[[], object], repeats: int = 1) -> None:
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu_s, wall_s = np.median(times, 0)
    print(f"{title:<48} {1000 * cpu_s:7.1f} ms CPU {1000 * wall_s:7.1f} ms wall", flush=True)


def time_views(store: Store) -> None:
    reader, ferry = Reader(store.folder, zone_named("Europe/Paris")), store.vessel_id(FERRY_MMSI)
    all_filters = Query(START, 2 * START, None, "star", "tug", "linked", "upstream", "moored")
    views: dict[str, Callable[[], object]] = {
        "log": reader.log,
        "log, last page": lambda: reader.log(cursor=f"{iso(START + 50 * GAP_S)}_"),
        "log, a name that none has": lambda: reader.log(Query(name="river moon")),
        "log, one type": lambda: reader.log(Query(label="tug")),
        "log, retracted": lambda: reader.log(Query(retracted=True)),
        "log, seven filters": lambda: reader.log(all_filters),
        "log, three filters that half pass": lambda: reader.log(Query(name="r", ais="linked", direction="upstream")),
        "log, the start of a vessel's id": lambda: reader.log(Query(vessel=ferry[:1])),
        "counts, every day": reader.counts,
        "counts, seven filters": lambda: reader.counts(all_filters),
        "counts, the ferry": lambda: reader.counts(Query(vessel=ferry)),
        "choices": reader.choices,
        "the ferry": lambda: reader.vessel(ferry),
        "vessels, a name that all have": lambda: reader.vessels("star"),
        "vessels, a name that none has": lambda: reader.vessels("moon"),
        "why": lambda: reader.explain(store.derive_id(0)),
        "corrections": reader.corrections,
        "totals, for /metrics": reader.totals,
    }
    for title, view in views.items():
        report(title, view, 5)
    report("CSV of it all", lambda: sum(map(len, reader.csv())))


def time_corrections(store: Store) -> None:
    """Each holds up the camera for as long as it takes."""
    site = Site.model_validate({"station": {"id": "b", "data_dir": store.folder}, "global_camera": {"url": "none"}})
    networks, ferry = Networks.load(site.models), store.vessel_id(FERRY_MMSI)
    with store.database:
        store.database.execute("UPDATE vectors SET model = ?", (networks.embedder.model.id,))
    desk = Desk(Station(site, networks, Logbook(store, "live", "bench", lambda event: None), None, True))
    other = store.vessel_id(FERRY_MMSI + 1)
    requests: dict[str, asked.Request] = {
        "rename a passage": asked.RenamePassages(passages=(store.derive_id(1),), vessel=other),
        "rename the ferry": asked.RenameVessel(vessel=ferry, name="Bac"),
        "undo that": asked.Undo(correction=2),
        "merge the ferry into another": asked.MergeVessels(vessel=ferry, into=other),
        "undo that too": asked.Undo(correction=3),
        "delete the ferry": asked.DeleteVessel(vessel=ferry),
    }
    for title, request in requests.items():
        report(title, partial(desk.correct, request, 2 * START))
    report("each further step of the deletion", desk.step, 5)
    while store.database.execute("SELECT 1 FROM doomed").fetchone():
        desk.step()
    report("each step of redacting other passages", desk.step, 5)
    while sweep(store.database, store.folder):
        pass
    report("rewriting the file", partial(scrub, store.folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--ferry-trips", type=int, default=5000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder), uuid.UUID(int=1))) as store:
        fill(store, given.passages, given.ferry_trips)
        time_views(store)
        time_corrections(store)


if __name__ == "__main__":
    main()
