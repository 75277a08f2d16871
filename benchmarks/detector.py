"""Scores the bundled detector on pictures that it was not trained on, and times it, in INT8 and FP32."""

import statistics
import time
from itertools import islice

import cv2

from benchmarks.data import data_folder
from riverlens.inference.detector import Detector
from riverlens.inference.detector_score import score_detector
from riverlens.inference.runtime import CPU
from riverlens.inference.yolo_folder import read_folder
from riverlens.sim.samples import strips
from riverlens.video.frames import read_image


def load_detectors() -> dict[str, Detector]:
    """Return the bundled detector in each precision that this CPU supports."""
    detectors = (Detector(None, CPU, threads=1, int8=int8) for int8 in (False, True))
    return {detector.model.precision.upper(): detector for detector in detectors}


if __name__ == "__main__":
    data, pictures = data_folder(), [cv2.resize(strip, (1920, 300)) for strip in islice(strips(), 40)]
    for precision, detector in load_detectors().items():
        spent = []
        for picture in pictures:
            began = time.process_time()
            detector.detect(picture)
            spent.append(time.process_time() - began)
        print(f"Detector in {precision}: {1000 * statistics.median(spent):.1f} CPU ms for a strip of 1920×300")
        for name in ("seaships-hq002", "coral-fixedcam", "boats-web") if data else ():
            score = score_detector(detector, read_folder(data / "scenes" / name), read_image)
            print(f"  {name}: AP {score.ap50:.1%} at IoU 0.5, {score.ap50_95:.1%} at 0.5:0.95")
