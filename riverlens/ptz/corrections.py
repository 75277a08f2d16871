"""Learns, from where ships land in close-ups, what the scenery could not show.

That is the parallax between cameras that stand apart, which grows as the waterline gets lower; the lag of one video
behind the other; and whatever has sagged or been bumped since. Each is a term of a shift in the global picture.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.ptz.mapping import HeadMapping

_PARALLAX = 0.25
"""The cameras' distance apart, over their height above the water."""
_LAG_S, _OWN_LAG_S = 0.5, 0.3
"""The doubt on the lag, and the part of the head's delay that is its motors' and the global video's."""
_MEASURED_TO = 0.002
"""Of the picture's width, as are all shifts here."""
_DRIFT = 0.0003
"""From one ship to the next, so that old ones are forgotten."""
_BUMP_SIGMAS = 4.0


@dataclass(frozen=True)
class Corrections:
    means: Array
    """2 × terms: across, and down."""
    covariance: Array

    @classmethod
    def none_yet(cls, mapping: HeadMapping) -> "Corrections":
        error = 0.004 + math.radians(mapping.error_deg) * mapping.wide.focal_px[0] / mapping.wide.width
        doubts = np.array([error, 2 * error, 2 * error, _PARALLAX, _PARALLAX, _LAG_S])
        means = np.zeros((2, len(doubts)))
        means[0, -1] = min(_OWN_LAG_S - mapping.timing.delay_s, 0.0)
        return cls(means, np.diag(doubts**2))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Corrections":
        return cls(np.array(stored["means"]), np.array(stored["covariance"]))

    def to_json(self) -> dict[str, Any]:
        return {"means": self.means.tolist(), "covariance": self.covariance.tolist()}

    def shifted(self, mapping: HeadMapping, box: Box, speed: float) -> Box:
        """Where the mapping must be told that a box is, for the local camera to show it at the same stamp."""
        across, down = (self.means @ _terms(mapping, box, speed) * mapping.wide.width).tolist()
        return box.shifted(across, down)

    def doubt_px(self, mapping: HeadMapping, box: Box, speed: float) -> float:
        terms = _terms(mapping, box, speed)
        return mapping.wide.width * math.sqrt(terms @ self.covariance @ terms + _MEASURED_TO**2)

    def taught(self, mapping: HeadMapping, box: Box, speed: float, found: Box) -> "Corrections":
        """A Kalman update. A miss far beyond the doubt is taken for a bump, and goes to the constant term."""
        terms, covariance = _terms(mapping, box, speed), self.covariance.copy()
        miss = np.subtract(found.centre, box.centre) / mapping.wide.width - self.means @ terms
        bumped = math.hypot(*miss) * mapping.wide.width > _BUMP_SIGMAS * self.doubt_px(mapping, box, speed)
        covariance[0, 0] += _DRIFT**2 + bumped * miss @ miss
        gain = covariance @ terms / (terms @ covariance @ terms + _MEASURED_TO**2)
        return Corrections(self.means + np.outer(miss, gain), covariance - np.outer(gain, terms @ covariance))


def _terms(mapping: HeadMapping, box: Box, speed: float) -> Array:
    width = mapping.wide.width
    across, dip = box.centre[0] / width - 0.5, math.radians(max(-float(mapping.wide.direction(box.foot)[1]), 0.0))
    return np.array([1, across, across**2, dip, across * dip, speed / width])
