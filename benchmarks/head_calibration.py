"""Calibrating simulated heads, through pixels and SOAP: each quirk alone, and seeded mixes of them.

Usage: python -m benchmarks.head_calibration [--tune]. The default seeds are for reporting only.
"""

import multiprocessing
import statistics
import sys
from dataclasses import replace
from functools import partial
from random import Random

import cv2

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.sim.aim_error import aim_error_deg
from riverlens.sim.logged import BANKS
from riverlens.sim.quirks import QUIRKS, camera_with
from riverlens.sim.river import POSE, Bank, River
from riverlens.sim.virtual import VirtualRiver, local_camera_keys

START, SEED, TUNING_SEED, MIXES, MIX_SHARE, LANE_M = 1780300800.0, 500, 100, 20, 0.3, 170.0
LIMIT_S, LIMIT_DEG = 180.0, 0.1
VIEWS = Bank(), replace(BANKS["across"], delay_s=0.0), replace(BANKS["oblique"], pose=POSE, delay_s=0.0)


def calibrate(first_seed: int, index: int) -> tuple[float, float, float] | None:
    """Camera time, and the aim's error on the far bank and in the near lane. The site file has no pose and no lens."""
    cv2.setNumThreads(1)
    random = Random(seed := first_seed + index)
    quirks = QUIRKS[index : index + 1] or [name for name in QUIRKS if random.random() < MIX_SHARE]
    build, firmware = camera_with(quirks)
    build = build if "pan-zero-behind" in quirks else replace(build, facing_deg=random.uniform(-180, 180))
    river = replace(River.with_traffic(seed, START, ["ais"] * 6, 40), bank=random.choice(VIEWS))
    virtual = VirtualRiver(river, build)
    virtual.time = START
    with virtual.onvif(firmware=firmware) as address:
        site = Site(station={"id": "sim"}, global_camera={"url": "simulated"}, local_camera=local_camera_keys(address))
        try:
            mapping = virtual.calibrate(site)
        except RiverlensError as error:
            print(f"{', '.join(quirks)}: {error}", flush=True)
            return None
    took_s = virtual.time - START
    bank_deg, lane_deg = (aim_error_deg(virtual, mapping, range_m) for range_m in (river.bank.far_bank_m, LANE_M))
    speeds = f"{mapping.timing.turn_deg_s}°/s for {build.turn_deg_s:.0f}, zoom {mapping.timing.zoom_s} s"
    print(f"{took_s:4.0f} s, {bank_deg:.3f}°, lane {lane_deg:.2f}°, {speeds}: {', '.join(quirks)}", flush=True)
    return took_s, bank_deg, lane_deg


def main(tune: bool) -> None:
    with multiprocessing.Pool(2) as pool:
        results = pool.map(partial(calibrate, TUNING_SEED if tune else SEED), range(len(QUIRKS) + MIXES), chunksize=1)
    for name, runs in ("Alone", results[: len(QUIRKS)]), ("Mixed", results[len(QUIRKS) :]):
        done = [run for run in runs if run]
        met = sum(took_s < LIMIT_S and bank_deg <= LIMIT_DEG for took_s, bank_deg, _ in done)
        print(f"{name}: {len(done)} of {len(runs)} calibrated, {met} within {LIMIT_S:.0f} s and {LIMIT_DEG}°.")
        for label, values in zip(("seconds", "bank", "lane"), zip(*done, strict=True), strict=True):
            print(f"  {label}: median {statistics.median(values):.3g}, worst {max(values):.3g}")


if __name__ == "__main__":
    main("--tune" in sys.argv[1:])
