"""Writes the ranges for INT8 into the bundled detector, from its training photos and simulated frames.

    python -m recipes.detector_int8 CUTOUTS.zip

It prints how INT8 agrees with FP32 on other pictures of the same kinds.
"""

import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from recipes.detector.datasets import read_images
from riverlens.core.boxes import Image
from riverlens.export.int8_ranges import measure_ranges
from riverlens.export.onnx_file import labelled
from riverlens.inference.agreement import compare
from riverlens.inference.graphs import int8
from riverlens.inference.graphs.plain import plain
from riverlens.inference.model_file import RANGES_KEY
from riverlens.inference.runtime import BUNDLED
from riverlens.inference.scaling import scaled_and_padded
from riverlens.inference.sessions import Session
from riverlens.sim.samples import strips


def small_ships(thumbnails: list[Image]) -> list[Image]:
    """Sheets of 15, each 74 pixels wide."""
    tiles = np.array([cv2.resize(image, (74, 49), interpolation=cv2.INTER_AREA) for image in thumbnails[:225]])
    return [np.vstack([np.hstack(row) for row in sheet]) for sheet in tiles.reshape(-1, 3, 5, 49, 74, 3)]


def read_every_nth_image(dataset: str, stride: int) -> list[Image]:
    return list(read_images(dataset).values())[::stride]


def main(cutouts: Path) -> None:
    path = BUNDLED / "detector.onnx"
    ships = read_every_nth_image("boxed-ships", 22)
    frames = read_every_nth_image("shore-frames", 23)
    scenery = read_every_nth_image("scenery-webcams", 32) + read_every_nth_image("scenery-pexels", 150)
    pictures = [*ships[::2], *frames[::2], *scenery, *islice(strips(1000, cutouts), 12)]
    ranges = measure_ranges(content := path.read_bytes(), [scaled_and_padded(image, 1) for image in pictures])
    path.write_bytes(content := labelled(content, {RANGES_KEY: ranges}))
    int8.for_cpu(graph := plain(content))
    rounded, exact = Session(graph.content()), Session(content)
    for name, others in {
        "photos": ships[1::2],
        "shore frames": frames[1::2],
        "simulated strips": list(islice(strips(2000, cutouts), 40)),
        "small ships": small_ships(read_every_nth_image("types-godl", 27)),
    }.items():
        feeds = [scaled_and_padded(image, 1) for image in others]
        print(f"{len(feeds)} {name}: {compare('detector', rounded.run_each(feeds), exact.run_each(feeds)).words}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
