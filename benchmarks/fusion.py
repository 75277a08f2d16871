"""Linking and calibration: on FVessel, on dense Seine traffic through pixels, and among 2,000 ships.

Usage: python -m benchmarks.fusion [--tune] [--minutes N] [fvessel] [seine] [speed]. The Seine's third day is for
reporting only: debug with --tune, which sails the other two. --minutes keeps the ships that have left by then.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.data import data_folder
from benchmarks.detections import keeping_detections
from benchmarks.nearest import nearest_point
from riverlens.core.boxes import Box, Detection
from riverlens.core.clock import parse_time
from riverlens.core.geometry import bearing_of, unit_vector
from riverlens.core.reports import Fix, Heard, Report
from riverlens.core.site import GlobalCamera, Site
from riverlens.daemon.recording import Recording, fvessel_camera, fvessel_size
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import fresh_station, step_through
from riverlens.daemon.view import View
from riverlens.inference.detector import MIN_SCORE
from riverlens.sim.evaluate import evaluate, score_run
from riverlens.sim.fusion import Fusion, Sampler, fusion
from riverlens.sim.labels import Label, read_labels, true_labels
from riverlens.sim.logged import BANKS, ZONE, overlaid, read_transits
from riverlens.sim.radio import hear
from riverlens.sim.render import true_box
from riverlens.sim.river import Bank, River, frame_times, usual_roles
from riverlens.tracking.camera import Camera
from riverlens.tracking.link_confidence import calibrate_probability
from riverlens.tracking.linker import SURE
from riverlens.video.frames import Frame

START, WIDTH, FPS = 1780300800.0, 1280, 2
CLIP_START = "2022-06-04T12:05:12+08:00"
SHIPS, GAP_S, SEED, TUNING_SEED = 104, 40.0, 301, 11
PASSAGES_TO_CALIBRATE, COLD_STARTS = 10, 8
CONFIDENCE_BINS = (0.05, 0.3, 0.7, 0.95, 0.99, 1.001)
GREY = np.full((720, WIDTH, 3), 128, np.uint8)


def rough_site(bank: Bank, signs: tuple[int, ...]) -> Site:
    """Off by 10° in heading, 3° in pitch, 15% in field of view and 3 s, and knowing no roll or distortion."""
    camera = bank.surveyed() | {
        "heading_deg": bank.pose.heading_deg + 10 * signs[0],
        "pitch_deg": bank.pitch_deg + 3 * signs[1],
        "hfov_deg": bank.hfov_deg * (1 + 0.15 * signs[2]),
        "delay_s": bank.delay_s + 3 * signs[3],
    }
    return Site(station={"id": "bench"}, global_camera={"url": "-", **camera})


def true_camera(bank: Bank) -> Camera:
    return Camera(bank.view(WIDTH).optics, bank.pose, bank.delay_s)


def bearing_error_deg(river: River, camera: Camera) -> float:
    """RMS, over the places where ships sail in view, between where the camera and where the station has them."""
    truth = true_camera(river.bank)
    places = np.array(
        [ship.centre for time in frame_times(START, 0.1, river.duration_s) for ship in river.ships_at(time)]
    )
    places = places[abs(river.bank.pose.direction(places)[0]) < river.bank.hfov_deg / 2]
    offset = camera.pose.to_plane(truth.pose.latitude, truth.pose.longitude)
    right, wrong = (
        truth.optics.direction(pixels)[0] for pixels in (truth.pixels(places), camera.pixels(places + offset))
    )
    return float(np.sqrt(np.mean(np.square(right - wrong))))


@dataclass
class Watch:
    """Notes the linker's probabilities against the truth, and the camera after the tenth passage."""

    river: River
    truth: dict[int, list[Label]]
    chances: list[tuple[float, bool]] = field(default_factory=list)
    confidences: list[tuple[float, bool]] = field(default_factory=list)
    """The same for the confidences that passages publish with an AIS identity."""
    passages: set[str] = field(default_factory=set)
    sampler: Sampler | None = None
    tenth: tuple[float, float, float] | None = None
    """Its second, its bearing error and the error that it claims."""

    def __call__(self, station: Station, time: float) -> None:
        self.sampler = self.sampler or Sampler(station, START)
        self.sampler.after_frame(time)
        view, now = station.view, {passage.id for passage in station.traffic.passages.values()}
        self.passages |= now
        if self.tenth is None and len(self.passages - now) >= PASSAGES_TO_CALIBRATE:
            found = view.calibration
            self.tenth = time - START, bearing_error_deg(self.river, found.camera), found.bearing_error_deg
        if time % 1:
            return
        for (track, mmsi), chance in view.linker.chances.items():
            self.chances += self._score_link(time, track.box, mmsi, calibrate_probability(chance))
        for passage in station.traffic.in_view():
            if (identity := passage.identity).source == "ais":
                self.confidences += self._score_link(time, passage.presence.box, identity.mmsi, identity.confidence)

    def _score_link(self, time: float, box: Box, mmsi: int, probability: float) -> list[tuple[float, bool]]:
        """Return `probability` with whether `box` is on that ship, or nothing if the box is on two hulls."""
        true_mmsis = [
            label.mmsi
            for label in self.truth.get(int(time - START), [])
            if box.share_inside(label.box.grown(0.1)) > 0.5 or box.iou(label.box) > 0.3
        ]
        return [(probability, mmsi in true_mmsis)] if len(true_mmsis) <= 1 else []


def sail(data: Path, tune: bool, minutes: float, index: int) -> tuple[Fusion, Fusion, Fusion, Fusion, list, list, list]:
    """Ours; that without undeclared convoys; the baseline from two poses; both kinds of probability; cold starts."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[index % len(cores)]})
    bank, logs = list(BANKS.values())[index], sorted((data / "ais/seine-vernon").glob("*.gz"))
    transits = read_transits(logs[:2] if tune else logs[2:], ZONE, bank)
    river = overlaid(transits, bank, (TUNING_SEED if tune else SEED) + index, START, SHIPS, GAP_S)
    river = replace(river, voyages=tuple(item for item in river.voyages if item.in_sight_s[1] <= 60 * minutes))
    truth, heard, view = true_labels(river, WIDTH), list(hear(river)), bank.view(WIDTH)
    by_second = {second: list(labels) for second, labels in itertools.groupby(truth, lambda label: label.second)}
    signs = list(itertools.product((1, -1), repeat=4))[index::2]
    site, watch = rough_site(bank, signs[0]), Watch(river, by_second)
    times = list(frame_times(START, FPS, river.duration_s + 5))
    frames = (Frame(time, partial(river.scenery.picture, view, river.ships_at(time))) for time in times)
    with keeping_detections() as kept:
        ours = score_run(site, START, frames, heard, truth, watch=watch)
    boxes = {
        int(time - START): [ship.box for ship in kept.at(time) if ship.score >= MIN_SCORE] for time in times[::FPS]
    }
    baselines = (
        fusion(truth, list(nearest_point(camera, START, boxes, heard)))
        for camera in (true_camera(bank), Camera.of(site.global_camera, (WIDTH, 720)))
    )
    pushers = {
        str(voyage.number)
        for voyage in river.voyages
        if voyage.hull.barges and voyage.route.particulars.length_m < voyage.hull.length_m
    }
    others = fusion(
        [label._replace(counts=False) if label.ship in pushers else label for label in truth], watch.sampler.rows
    )
    cold = []
    for number, sign in enumerate(signs[:COLD_STARTS]):
        first = number * (len(times) - 900 * FPS) // COLD_STARTS
        starting = Watch(river, {})
        until_tenth = itertools.takewhile(lambda _, seen=starting: seen.tenth is None, times[first:])
        result = score_run(
            rough_site(bank, sign),
            START,
            (Frame(time, lambda: GREY) for time in until_tenth),
            heard,
            [label for label in truth if label.second >= first / FPS],
            finder=lambda frame: kept.at(frame.time),
            watch=starting,
        )
        cold.append((*starting.tenth[1:], result.ever_wrongly_named))
    print(f"{list(BANKS)[index]}, {len(transits)} real transits, {river.duration_s / 60:.0f} min: {ours}", flush=True)
    return ours, others, *baselines, watch.chances, watch.confidences, cold


def print_reliability(name: str, samples: list[tuple[float, bool]]) -> None:
    table = np.array(samples)
    for low, high in (*itertools.pairwise(CONFIDENCE_BINS), (SURE, CONFIDENCE_BINS[-1])):
        stated, right = table[(table[:, 0] >= low) & (table[:, 0] < high)].T
        if len(stated):
            print(
                f"  {name} {low} to {min(high, 1)}: said {stated.mean():.3f}, right {right.mean():.3f} of {len(stated)}"
            )


def seine(data: Path, tune: bool, minutes: float) -> None:
    with multiprocessing.Pool(len(BANKS)) as pool:
        ours, others, surveyed, rough, chances, confidences, cold = zip(
            *pool.map(partial(sail, data, tune, minutes), range(len(BANKS))), strict=True
        )
    print(f"Seine, from a rough pose: {sum(ours, Fusion())}")
    rest = sum(others, Fusion())
    print(f"  Without undeclared convoys: {rest.figures} on {rest.true_rows} true rows")
    for name, results in ("the true pose", surveyed), ("the rough pose", rough):
        total = sum(results, Fusion())
        print(f"  Nearest point, with {name}: {total.figures}, {total.wrong_mmsi_rows} rows with a wrong MMSI")
    print_reliability("Pairs at", list(itertools.chain(*chances)))
    print_reliability("Published confidence", list(itertools.chain(*confidences)))
    for name, runs in zip(BANKS, cold, strict=True):
        errors, claimed, wrong = np.array(runs).T
        print(
            f"  {name}, after {PASSAGES_TO_CALIBRATE} passages: bearing errors {np.sort(errors).round(2).tolist()}°, "
            f"claimed {np.median(claimed):.2f}°; {wrong.sum():.0f} wrong names"
        )


def fvessel(data: Path) -> None:
    folder = data / "fvessel-clip01"
    print(f"FVessel, true boxes: {evaluate(folder, None, CLIP_START, true_boxes=True)}")
    truth, boxes = read_labels(folder), defaultdict[int, list[Box]](list)
    for label in truth:
        boxes[label.second].append(label.box)
    camera = Camera.of(GlobalCamera(url="-", **fvessel_camera(folder)), fvessel_size(folder))
    heard = Recording.in_folder(folder, CLIP_START, ZONE).heard(ZONE, max(boxes))
    baseline = fusion(truth, list(nearest_point(camera, parse_time(CLIP_START), boxes, heard)))
    print(f"  Nearest point: {baseline.figures}, {baseline.wrong_mmsi_rows} rows with a wrong MMSI")


def speed(ships: int) -> None:
    """Other ships lie evenly from 0.5 to 10 km all round, half of them under way, and report every 10 s."""
    river, random = River.with_traffic(1, START, usual_roles(1, 12), 20.0), np.random.default_rng(0)
    places = unit_vector(random.uniform(0, 360, ships)) * np.sqrt(random.uniform(500**2, 10_000**2, (ships, 1)))
    velocities = unit_vector(random.uniform(0, 360, ships)) * 3.0 * (np.arange(ships) % 2)[:, None]
    crowd = [
        Heard(
            time,
            Report(time, 211_000_000 + number, Fix(*at, 5.8 * (number % 2), float(bearing_of(velocity)) % 360, None)),
        )
        for number, (place, velocity) in enumerate(zip(places, velocities, strict=True))
        for time in frame_times(START - number % 10, 0.1, river.duration_s)
        for at in [river.bank.pose.to_globe(place + velocity * (time - START))]
    ]
    view, steps_ms, tracks, link = river.bank.view(WIDTH), [], [], View.link

    def timed(self: View, *arguments: object) -> object:
        began, changes = time.perf_counter(), link(self, *arguments)
        steps_ms.append(1000 * (time.perf_counter() - began))
        tracks.append(len(self.tracker.tracks))
        return changes

    def finder(frame: Frame) -> list[Detection]:
        return [Detection(box, 1.0) for ship in river.ships_at(frame.time) if (box := true_box(ship, view))]

    site = Site(station={"id": "bench"}, global_camera={"url": "-", **river.bank.surveyed()})
    frames = (Frame(time, lambda: GREY) for time in frame_times(START, FPS, river.duration_s))
    with fresh_station(site, lambda event: None, finder) as station, patch.object(View, "link", timed):
        step_through(station, frames, sorted([*crowd, *hear(river)], key=lambda item: item.time), lambda time: None)
    busy = np.array(steps_ms)[np.array(tracks) > 0]
    print(
        f"Linking among {ships} ships, with up to {max(tracks)} tracks: "
        f"{np.median(busy):.1f} ms a step, {np.percentile(busy, 99):.1f} ms at the 99th percentile"
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--minutes", type=float, default=math.inf)
    arguments = parser.parse_args()
    parts = arguments.parts or ["fvessel", "speed", "seine"]
    data = data_folder()
    if data and "fvessel" in parts:
        fvessel(data)
    for ships in (200, 2000) if "speed" in parts else ():
        speed(ships)
    if data and "seine" in parts:
        seine(data, arguments.tune, arguments.minutes)


if __name__ == "__main__":
    main()
