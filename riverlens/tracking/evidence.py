"""How well AIS ships explain tracks, as odds against a track's having no AIS. Every array has a row for each pair."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from riverlens.core.boxes import Array
from riverlens.core.geometry import bearing_of, unit_vector
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.fleet import UNDER_WAY_M_S, Fleet, Placed
from riverlens.tracking.trails import SAMPLES, Trails, by_end

HEADING_ERRORS_DEG = np.array([0.0, *np.arange(-24.75, 25, 1.5)])
"""The errors in heading that are tried. The first stands for "no more than the calibration says"."""
_GRID_BLUR_DEG = 0.8
_WILD_DEG = 10.0
_WILD_UNCHECKED, _WILD_CHECKED, _WILD_TRUSTED = 0.5, 0.15, 0.003
"""How often the heading is off by about that much: as the site file gives it, after a first ship, and once trusted."""
_CAREFUL_DEG = 1.0
"""What the first means until a ship has checked the heading."""

_ODDS_UNDER_WAY, _ODDS_OUT_OF_VIEW, _ODDS_STOPPED = 20.0, 2.0, 1.5
"""That an AIS ship is a given track. Stopped ones hide along the bank, and share theirs among all still boxes."""
_MOST_ODDS_OUT_OF_VIEW = 8.0
"""Barges or an undeclared bow may come first, but so may a silent ship, so no link is made on them alone."""
_CLOSEST_FOLLOWING_M = 35.0
"""A hull that reaches this near to a pusher's bow is its barge."""
_ODDS_UNCHECKED_STOPPED = 0.4
"""A stopped ship shows no rate, so only a checked pose tells it from its neighbour."""
_ODDS_UNMOVED = 0.1
"""Boxes that stand still are mostly quays and moored hulls, whatever passes behind them."""
_FAR_PX_PER_M = 0.45
"""At this scale a ship is as often missed as found."""
_SIZE_MISLEADS = 0.15
"""How often the declared size is not the box's: a convoy, a wrong entry, a box on half the ship."""
_SIZE_SPREAD = 0.6
"""Of the logs of the lengths of all ships."""
_BROADSIDE, _LENGTH_ERROR = 0.5, 0.15
"""How often a ship at rest shows its whole length, and the error of that length as a share."""
_UNSEEN_HULL_M, _LONG_HULL_M = 60.0, 130.0
"""A hull of unknown size that is cut off goes on for up to the first, or until it is as long as the second."""
_SMALLEST_HULL_M, _LONGEST_HULL_M, _LONGEST_CONVOY_M = 2.0, 420.0, 250.0
_BOX_ERROR, _WATERLINE_ERROR, _LEAST_ERROR_PX = 0.03, 0.08, 2.0
"""The detector's lasting errors: at an end as a share of the width, and at the waterline as a share of the height."""
_ANY_RANGE = 0.4
"""The spread of ships' ranges, as a share."""
_HEIGHT_ERROR = 0.08
"""The river may have risen or fallen by this share of the camera's height since the last ship."""
_WATERLINE_MISLEADS, _RATE_MISLEADS, _TRACK_STRAYED = 0.03, 0.001, 0.03
_RATE_ERROR, _END_ON_RATE_ERROR = 0.05, 0.1
"""As shares of the rate. Seen end-on, the range of a hull's ends is not known."""
_END_ON = 0.12
"""The sine of the aspect at which a hull's seen length is half believed."""
_PUSHES = 0.5
"""How often a ship that declares itself as short as a pusher has barges."""
_SPEED_ERROR_M_S, _SPEED_ERROR_M_S2 = 0.1, 0.004
"""AIS's speed, and its change for each second since the fix."""
_USUAL_SPEED_M_S, _STOPPED_M_S = 3.5, 0.1
_SAME_TRAFFIC, _TRAFFIC_SPEEDS, _TRAFFIC_RANGES = 0.5, 0.25, 0.15
"""How often a ship without AIS has the others' speed and range, within these shares. A match then proves little."""
_LEAST_DELAY_ERROR_S = 0.7
_MARGIN_DEG, _POSSIBLE_RATE_ODDS = 4.0, 0.02
"""A ship is ruled out for a hull only by this much more than three standard deviations, or by its rate."""


@dataclass(frozen=True)
class Evidence:
    odds: Array
    """For each of HEADING_ERRORS_DEG."""
    possible: Array
    """By a wide margin of error, this ship could be the hull."""
    same_motion: Array


def heading_prior(calibration: Calibration) -> Array:
    """For each of HEADING_ERRORS_DEG."""
    wild = _WILD_TRUSTED if calibration.trusted else _WILD_CHECKED if calibration.ships else _WILD_UNCHECKED
    prior = np.exp(-0.5 * (HEADING_ERRORS_DEG[1:] / _WILD_DEG) ** 2)
    return np.append(1 - wild, wild * prior / prior.sum())


def weigh(trails: Trails, rows: Array, slots: Array, fleet: Fleet, calibration: Calibration) -> Evidence:
    """Pair i is the track `rows[i]` with the ship `slots[i]`."""
    pairs = _Pairs(trails, rows, fleet.at(slots, trails.times[rows] - calibration.camera.delay_s), calibration)
    bearing_odds, within_reach = pairs.bearing_odds()
    rate_odds = pairs.rate_odds()
    range_odds = np.where(trails.level_known[rows, None], pairs.range_odds(), 1.0)
    odds = (pairs.prior_odds() * rate_odds)[:, None] * bearing_odds * range_odds
    odds /= np.where(pairs.in_view > 0.5, 1.0, (odds.max(1) / _MOST_ODDS_OUT_OF_VIEW).clip(1))[:, None]
    return Evidence(odds, within_reach & (rate_odds > _POSSIBLE_RATE_ODDS), rate_odds > 1)


class _Pairs:
    def __init__(self, trails: Trails, rows: Array, ship: Placed, calibration: Calibration) -> None:
        camera, optics = calibration.camera, calibration.camera.optics
        self._ship, self._calibration, self._hfov_deg = ship, calibration, optics.hfov_deg
        self._counts, self._moving, boxes = trails.counts[rows], trails.moving[rows], trails.boxes[rows]
        self._times = by_end(trails.times[rows] - trails.times[rows, -1:])
        self._still_boxes = max(int((~trails.moving).sum()), 1)
        self._pixel_deg = math.degrees(1 / optics.focal_px[0])
        self._height_px = boxes[:, 3] - boxes[:, 1]

        local = camera.local(ship.antenna)
        self._range_m = np.hypot(*local[:, -1].T).clip(10.0)
        self._depth_m = local[:, -1, 1].clip(10.0)
        self._speed_m_s = ship.speed_m_s[:, -1]
        delay_error_s = math.hypot(calibration.errors.delay_s, _LEAST_DELAY_ERROR_S)
        self._error_m = np.hypot(ship.error_m[:, -1], delay_error_s * self._speed_m_s)

        self._seen_deg = by_end(bearing_of(optics.rays(trails.pixels[rows])))
        self._box_deg = bearing_of(optics.rays(boxes[:, [[0, 3], [2, 3]]]))
        antenna_deg = bearing_of(local)
        self._antenna_now_deg, self._antenna_deg = antenna_deg[:, -1], by_end(antenna_deg)
        bow = ship.bow @ camera.axes
        reaches = np.array([-_LONG_HULL_M, _LONG_HULL_M, _LONGEST_CONVOY_M])[:, None]
        self._astern_deg, self._ahead_deg, self._barges_deg = bearing_of(local[:, -1:] + reaches * bow[:, -1:]).T
        self._may_push = ship.may_push

        # The hull as declared, and as long as the track would make it, were it on this ship's line.
        fitted_m, self._side_on = self._fitted_size_m(local, bow)
        hulls = camera.waterline(ship.antenna, ship.bow, np.stack([ship.size_m, fitted_m]))
        sides_deg = bearing_of(optics.rays(hulls[..., [[0, 2], [1, 2]]]))
        self._hull_now_deg = sides_deg[0, :, -1]
        coupling_m = ship.size_m[:, 0, :1] + _CLOSEST_FOLLOWING_M * self._may_push[:, None]
        reach_deg = np.column_stack([self._hull_now_deg, bearing_of(local[:, -1] + coupling_m * bow[:, -1])])
        left_deg, right_deg = (side[:, None] - HEADING_ERRORS_DEG for side in (reach_deg.min(1), reach_deg.max(1)))
        half_deg = self._hfov_deg / 2 * (1 - calibration.errors.focal * (not calibration.trusted))
        self.in_view = ((left_deg < half_deg) & (right_deg > -half_deg)) @ heading_prior(calibration)
        """The chance that it is."""
        self._hull_deg, self._fitted_deg = np.stack([sides_deg[:, :, :SAMPLES, 0], sides_deg[:, :, SAMPLES:-1, 1]], 2)
        self._rows_missed = hulls[1, :, -1, 2] - boxes[:, 3]

    def _fitted_size_m(self, antenna: Array, bow: Array) -> tuple[Array, Array]:
        """Also how far it can be believed, 0..1: a hull that is seen end-on does not show its length."""
        counts = self._counts[:, 0]
        rays = unit_vector(np.concatenate([self._seen_deg.reshape(len(bow), -1), self._box_deg], 1))
        antenna, bow = (np.concatenate([item, item[:, -1:]], 1) for item in (antenna, bow))
        aspects, offsets = (rays[..., 0] * item[..., 1] - rays[..., 1] * item[..., 0] for item in (bow, antenna))
        along_m = (-offsets * aspects / (aspects**2 + 1e-6)).clip(-_LONGEST_CONVOY_M, _LONGEST_CONVOY_M)
        # The box as it is now stands in for an end that was not found.
        ends_m = ((by_end(along_m[:, :-1]) * counts).sum(2) + 1e-3 * along_m[:, -2:]) / (counts.sum(2) + 1e-3)
        squared = np.square(aspects[:, -2:]).min(1, keepdims=True)
        side_on = (self._speed_m_s[:, None] > UNDER_WAY_M_S) * squared / (squared + _END_ON**2)
        size_m = self._ship.size_m.copy()
        size_m[:, 0, :2] += side_on * (np.stack([ends_m.max(1), -ends_m.min(1)], 1) - size_m[:, 0, :2])
        return size_m, side_on

    def prior_odds(self) -> Array:
        stopped = _ODDS_STOPPED / self._still_boxes * (1 if self._calibration.trusted else _ODDS_UNCHECKED_STOPPED)
        # What speaks for a link is that the ship would otherwise have been missed.
        under_way = 1 / (self.in_view / _ODDS_UNDER_WAY + (1 - self.in_view) / _ODDS_OUT_OF_VIEW)
        odds = np.where(self._speed_m_s > UNDER_WAY_M_S, under_way, stopped)
        return odds / (1 + (_FAR_PX_PER_M * self._range_m * math.radians(self._pixel_deg)) ** 4)

    def bearing_odds(self) -> tuple[Array, Array]:
        """From where the ends are, for each heading error; and whether the ship is within reach of the box at all."""
        counts, sized, calibration = self._counts[:, 0], self._ship.sized, self._calibration
        found: Array = counts.sum(2) > 0
        both, width_deg = found.all(1), self._box_deg[:, 1] - self._box_deg[:, 0]
        # Expected less seen, at each end. An end that was not found stands where the box stops.
        hull, antenna = (
            np.where(found, ((expected - self._seen_deg) * counts).sum(2) / counts.sum(2).clip(1), now - self._box_deg)
            for expected, now in (
                (self._hull_deg, self._hull_now_deg),
                (self._antenna_deg, self._antenna_now_deg[:, None]),
            )
        )
        deg_per_m = math.degrees(1) / self._range_m
        zoom_error = min(calibration.errors.focal, 1.0) * (0.3 if calibration.trusted else 1)
        error_deg = np.hypot(self._error_m * deg_per_m, zoom_error * self._box_deg.mean(1))
        own_deg = calibration.bearing_error_deg if calibration.ships else _CAREFUL_DEG
        blurs_deg = np.hypot(error_deg[:, None], np.where(HEADING_ERRORS_DEG == 0, own_deg, _GRID_BLUR_DEG))

        # Either the box is the declared hull...
        excess_deg, hull_width_deg = hull[:, 1] - hull[:, 0], self._hull_now_deg[:, 1] - self._hull_now_deg[:, 0]
        ratio = np.log((hull_width_deg - excess_deg).clip(1e-3) / hull_width_deg.clip(1e-3))
        ratio_error = np.hypot(math.hypot(2 * _BOX_ERROR, zoom_error), 4 * deg_per_m / hull_width_deg.clip(1e-3))
        size_odds = np.where(
            both,
            _normal(ratio, ratio_error) / _normal(0.0, np.hypot(ratio_error, _SIZE_SPREAD)),
            ndtr(2 - ratio / ratio_error),
        )
        miss_deg = np.where(found.any(1), (hull * found).sum(1) / found.sum(1).clip(1), hull.mean(1))
        slack_deg = _BOX_ERROR * hull_width_deg.clip(0, self._hfov_deg) + ~found.any(1) * abs(excess_deg) / 2
        declared = size_odds[:, None] * _band(miss_deg, slack_deg, blurs_deg)

        # ...or it holds the antenna somewhere, or is a part of the hull.
        length_m = width_deg / deg_per_m
        unseen_deg = np.degrees(np.arctan(np.maximum(_UNSEEN_HULL_M, _LONG_HULL_M - length_m) / self._range_m))
        longest_deg = np.stack([self._astern_deg, np.where(self._may_push, self._barges_deg, self._ahead_deg)], 1)
        to_end_deg = (longest_deg - self._antenna_now_deg[:, None]) * (found @ (-1, 1))[:, None]
        along_line_deg = np.maximum(to_end_deg.max(1) - width_deg, unseen_deg / 2)
        unseen_deg += found.any(1) * self._side_on[:, 0] * (along_line_deg - unseen_deg)
        reach = antenna + ~found * unseen_deg[:, None] * (1, -1)
        part = sized & both & (excess_deg > 0)
        low, high = np.where(part[:, None], hull[:, ::-1], reach).T[::-1]
        centre_deg, half_deg = (low + high) / 2, abs(high - low) / 2 + _BOX_ERROR * width_deg
        plausible = np.where((length_m > _SMALLEST_HULL_M) & (length_m < _LONGEST_HULL_M), 1.0, 0.01)
        # A ship at rest that gives no heading mostly lies along the bank, and shows its whole length or less.
        shown = np.log(length_m.clip(1e-3) / self._ship.length_m)
        broadside = _normal(shown, _LENGTH_ERROR) / _normal(0.0, _SIZE_SPREAD)
        by_length = _BROADSIDE * broadside + (1 - _BROADSIDE) * np.where(shown < 2 * _LENGTH_ERROR, 1.0, _SIZE_MISLEADS)
        plausible *= np.where(both & ~sized & ~np.isnan(shown), by_length, 1.0)
        loose = plausible[:, None] * _band(centre_deg, half_deg, blurs_deg)

        share = (sized * (1 - np.where(self._may_push, _PUSHES, _SIZE_MISLEADS)))[:, None]
        margin_deg = _MARGIN_DEG + 3 * np.hypot(error_deg, calibration.bearing_error_deg)
        within_reach = (abs(centre_deg) < half_deg + margin_deg) | (sized & (abs(miss_deg) < slack_deg + margin_deg))
        # The box may be a barge, with the pusher still to come.
        bow_deg = self._barges_deg[:, None] - self._box_deg
        within_reach |= (self._speed_m_s > UNDER_WAY_M_S) & (bow_deg * antenna < 0).any(1)
        return self._hfov_deg * (share * declared + (1 - share) * loose), within_reach

    def range_odds(self) -> Array:
        """From the waterline's dip below the horizon, for each heading error."""
        calibration, miss_deg = self._calibration, self._rows_missed[:, None] * self._pixel_deg
        dip_deg = np.degrees(np.arctan2(calibration.camera.pose.height_m, self._depth_m))[:, None]
        hull_m = ~self._ship.sized * (1 - self._side_on[:, 0]) * _UNSEEN_HULL_M / 3
        place_error = np.hypot(np.hypot(self._error_m, hull_m) / self._depth_m, _HEIGHT_ERROR)[:, None]
        box_error_deg = (_LEAST_ERROR_PX + _WATERLINE_ERROR * self._height_px[:, None]) * self._pixel_deg
        own_deg = np.hypot(dip_deg * place_error, box_error_deg)
        error_deg = np.hypot(own_deg, calibration.dip_error_deg)
        any_range = _normal(miss_deg, np.hypot(error_deg, _ANY_RANGE * np.maximum(dip_deg, dip_deg - miss_deg)))
        same_fairway = _normal(miss_deg, np.hypot(error_deg, _TRAFFIC_RANGES * dip_deg))
        any_ship = (1 - _SAME_TRAFFIC) * any_range + _SAME_TRAFFIC * same_fairway + 1e-12
        # Whoever measured the heading with care did so with the pitch.
        careful = (HEADING_ERRORS_DEG == 0) & (calibration.ships == 0)
        fits = _normal(miss_deg, np.where(careful, np.hypot(own_deg, _CAREFUL_DEG), error_deg)) / any_ship
        return _WATERLINE_MISLEADS + (1 - _WATERLINE_MISLEADS) * fits

    def rate_odds(self) -> Array:
        """From the ends' motion across the picture: over the whole way, or lately if the track has changed ships."""
        counts = self._counts
        offsets_s = self._times[:, None]
        offsets_s = (
            offsets_s - (offsets_s * counts).sum(3, keepdims=True) / counts.sum(3, keepdims=True).clip(1)
        ) * counts
        spread = np.square(offsets_s).sum((2, 3)).clip(1e-6)
        # In these units both ends of a ship that crosses the view move at one steady rate.
        seen, expected = (np.tan(np.radians(deg.clip(-85, 85)))[:, None] for deg in (self._seen_deg, self._fitted_deg))
        rate, foreseen = ((offsets_s * across).sum((2, 3)) / spread for across in (seen, expected))
        width_deg, depth_m = self._box_deg[:, 1:] - self._box_deg[:, :1], self._depth_m[:, None]
        # The detector's errors last for several frames, so more samples help little.
        wobble = np.radians(_LEAST_ERROR_PX * self._pixel_deg + 0.5 * _BOX_ERROR * width_deg) * 2 / np.sqrt(spread)
        stale_m_s = _SPEED_ERROR_M_S2 * self._ship.age_s[:, -1:] * (self._speed_m_s[:, None] / 2).clip(0, 1)
        share = np.hypot(_RATE_ERROR + _END_ON_RATE_ERROR * (1 - self._side_on), self._calibration.errors.focal)
        error = np.hypot(np.hypot(wobble, share * foreseen), (_SPEED_ERROR_M_S + stale_m_s) / depth_m)
        under_way = np.hypot(wobble, np.maximum(_USUAL_SPEED_M_S / depth_m, 0.7 * abs(rate)))
        stopped = np.hypot(wobble, _STOPPED_M_S / depth_m)
        alike = _normal(abs(rate) - abs(foreseen), np.hypot(error, _TRAFFIC_SPEEDS * foreseen)) / 2
        alike *= self._speed_m_s[:, None] > UNDER_WAY_M_S
        any_ship = (1 - _SAME_TRAFFIC) * (_normal(rate, stopped) + _normal(rate, under_way)) / 2 + _SAME_TRAFFIC * alike
        lately, throughout = (_student(rate - foreseen, error) / any_ship).T
        odds = (1 - _TRACK_STRAYED) * throughout * lately.clip(0, 1) + _TRACK_STRAYED * lately
        unmoved = (self._speed_m_s > UNDER_WAY_M_S) & ~self._moving & (abs(rate[:, 0]) < 2 * wobble[:, 0])
        return _RATE_MISLEADS + odds * np.where(unmoved, _ODDS_UNMOVED, 1.0)


def _normal(value: Array | float, error: Array | float) -> Array:
    return np.exp(-0.5 * (value / error) ** 2) / (error * math.sqrt(math.tau))


def _student(value: Array, error: Array) -> Array:
    """With seven degrees of freedom."""
    return 0.385 / error / (1 + (value / error) ** 2 / 7) ** 4


def _band(miss_deg: Array, half_width_deg: Array, blurs_deg: Array) -> Array:
    """The density of a uniform band plus normal noise, for each heading error."""
    miss, half = abs(miss_deg[:, None] - HEADING_ERRORS_DEG), half_width_deg[:, None].clip(1e-3)
    return (ndtr((half - miss) / blurs_deg) - ndtr((-half - miss) / blurs_deg)) / (2 * half)
