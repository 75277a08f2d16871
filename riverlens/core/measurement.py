"""A positive quantity that the camera measured, with its error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_NORMAL_MAD_SCALE = 1.4826
"""Converts a median absolute deviation to the standard deviation of a normal distribution."""
_UNSTATED_RELATIVE_ERROR = 0.2
"""For a length in an event that predates `length_error_m`, which any pose may have measured."""
_MIN_RELATIVE_ERROR = 0.01
"""No camera does better, and a stated error of zero would have infinite weight."""


class Measurement(NamedTuple):
    value: float
    error: float
    """One standard deviation, in the unit of `value`."""

    @property
    def relative_error(self) -> float:
        return self.error / self.value


def make_length(length_m: float | None, error_m: float | None) -> Measurement | None:
    """Return the measurement that an event's `measured_length_m` and `length_error_m` state."""
    if not length_m:
        return None
    relative_error = _UNSTATED_RELATIVE_ERROR if error_m is None else error_m / length_m
    return Measurement(length_m, length_m * min(max(relative_error, _MIN_RELATIVE_ERROR), 1.0))


def combine_measurements(measurements: Sequence[Measurement]) -> Measurement | None:
    """Return the median of `measurements`, weighted by the inverse of each relative variance.

    One camera's errors are shared by its measurements, so the result's error does not fall with their count. It is at
    least their scatter.
    """
    if not measurements:
        return None
    values, errors = np.array(measurements).T
    relative_errors = errors / values

    def compute_median(samples: np.ndarray) -> float:
        return float(np.quantile(samples, 0.5, weights=relative_errors**-2, method="inverted_cdf"))

    value = compute_median(values)
    scatter = _NORMAL_MAD_SCALE * compute_median(abs(values - value))
    return Measurement(value, max(value * compute_median(relative_errors), scatter))
