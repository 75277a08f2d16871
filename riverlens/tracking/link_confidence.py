"""Calibration of the linker's probabilities, which assume that every track is on one real hull."""

import numpy as np

MAX_CONFIDENCE = 0.98
"""Errors come a ship at a time, and the development traffic has too few ships to show a higher rate."""
_CALIBRATION_POINTS = ((0.0, 0.0), (0.7, 0.7), (0.95, 0.88), (0.99, 0.95), (0.997, MAX_CONFIDENCE))
"""Pairs of model probability and confidence. Each confidence is below the fraction of such links that are right in
`benchmarks.fusion --tune`, by a margin for that sample's size."""


def calibrate_probability(model_probability: float) -> float:
    """Return the confidence to state for a link with `model_probability`."""
    model_probabilities, confidences = zip(*_CALIBRATION_POINTS, strict=True)
    return float(np.interp(model_probability, model_probabilities, confidences))
