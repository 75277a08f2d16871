"""Measures a head by moving it and matching its pictures to the global camera's. No picture outlives the survey."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from riverlens.core.boxes import Array, Image
from riverlens.core.clock import iso
from riverlens.core.errors import RiverlensError
from riverlens.core.geometry import Optics
from riverlens.core.site import Site
from riverlens.ptz.bundle import Look, first_guess, fit, miss_deg
from riverlens.ptz.features import TEXT_MARGIN, Features, features, fixed_scenery, match
from riverlens.ptz.head import Limits, Position, Timing, clip_to_range, scale_to_range
from riverlens.ptz.looking import Looker, Steps
from riverlens.ptz.mapping import HeadMapping, magnified
from riverlens.ptz.no_look import NoLook
from riverlens.ptz.search import find_river, look_at, look_now
from riverlens.ptz.stillness import Course

_SCENERY_WIDTH, _SCENERY_WAIT_S, _LEAST_SCENERY = 1600, 2.0, 30
_FAR_BANK_DEG, _ROUGH_PITCH_DEG = 6.0, 3.0
"""Beyond the scenery that is nearest the horizon; and more while that is only the site file's."""
_USUAL_HFOV_DEG, _USUAL_PITCH_DEG = 70.0, -5.0
_NUDGE, _NUDGE_DEG, _LEAST_NUDGE_DEG = 0.03, 4.0, 0.4
"""In pan or tilt; about how far that is; and the least that counts as a move."""
_FIRST_ZOOM, _ZOOM_STEP, _LEAST_ZOOM_STEP = 0.05, 3.0, 1.03
"""The second is as much magnification as is matched surely in one go."""
_ZOOM_WIDTH, _ZOOM_RETRIES, _LEAST_TIMED_ZOOM = 960, 2, 0.3
_NEARLY_FULL_ZOOM, _FASTEST_ZOOM_S = 0.85, 1.0
_SPOTS, _SPOT_ZOOM, _LEAST_SPOT_POINTS = 4, 3.0, 15
"""So many places across the global picture are looked at, this much closer."""
_SPOT_LIFTS = 0.0, 0.1, 0.0, -0.1
"""Of the local picture's width. The middle is reached from above and from below, which shows the tilt's backlash."""
_WIDE_LIFT, _NEAR_END = 0.13, 0.99
_LEAST_LOOKS, _WORST_ERROR_DEG = 3, 0.4
_STEERED = "Turn off its park action and scheduled tasks, and let nobody steer it meanwhile."


class UnfitHeadError(RiverlensError):
    """Something must be put right by hand. After any other error, it is worth trying again soon."""


def survey(site: Site, limits: Limits, known: HeadMapping | None, may_sweep: bool = True) -> Steps[HeadMapping]:
    """It looks first where `known` has the river, then where the head points, and only then all round."""
    looker = Looker((yield 0.0), limits)
    before = looker.sight.wide.image
    scenery = fixed_scenery(before, (yield from looker.wait(_SCENERY_WAIT_S)).wide.image, _SCENERY_WIDTH)
    if len(scenery.points) < _LEAST_SCENERY:
        raise RiverlensError(
            "The global camera shows too little fixed scenery to find the local camera's aim by. "
            "It needs daylight, no fog, and some bank in the picture."
        )
    camera = site.global_camera
    assumed = {
        "hfov_deg": camera.hfov_deg or _USUAL_HFOV_DEG,
        "pitch_deg": _USUAL_PITCH_DEG if camera.pitch_deg is None else camera.pitch_deg,
    }
    wide = camera.model_copy(update=assumed).optics(*scenery.size)
    assert wide
    if camera.pitch_deg is not None:
        scenery = scenery.where(_far_bank(scenery, wide, _ROUGH_PITCH_DEG)(scenery.points))
    known = known and known.apply_limits(limits)
    likely = [known.position_for(known.sized(scenery.size).aim_at(_middle(scenery), 90))] if known else []
    likely += filter(None, [looker.position if may_sweep else None])
    if not (start := (yield from find_river(looker, scenery, likely, may_sweep))):
        raise UnfitHeadError(
            "The local camera never showed the global camera's scenery. Check that both see the same stretch of river "
            "from within some metres, that neither picture is mirrored or upside down, that local_camera.url is this "
            "head's stream, and that no pan or tilt limit is set."
        )
    return (yield from _Survey(looker, scenery, NoLook(site.zones)).measure(wide, start, before))


class _Survey:
    def __init__(self, looker: Looker, scenery: Features, no_look: NoLook) -> None:
        self._looker, self._scenery, self._no_look = looker, scenery, no_look
        self._looks: list[Look] = []
        self._turns: list[tuple[float, Course]] = []

    def measure(self, wide: Optics, start: Look, earlier: Image) -> Steps[HeadMapping]:
        """`earlier` is the global picture from before the search."""
        mapping = yield from self._first_mapping(wide, start)
        mapping = self._keep_to_far_bank((yield from self._look_across(mapping)), earlier)
        hfov_deg = magnified(min(mapping.wide.hfov_deg, mapping.lens.hfov_deg), _SPOT_ZOOM)
        if not (spots := list(self._spots(mapping, hfov_deg))):
            raise UnfitHeadError(
                "The far bank has too little detail, outside no_look zones, for the local camera to zoom in on. "
                "Try in clear daylight, leave some bank out of the zones, or remove them while calibrating."
            )
        if mapping.has_zoom:
            mapping = yield from self._zoom_in(mapping, max(spots)[1])
        else:
            hfov_deg = mapping.lens.hfov_deg
        return (yield from self._look_closely(mapping, sorted(place for _, place in spots), hfov_deg))

    def _first_mapping(self, wide: Optics, start: Look) -> Steps[HeadMapping]:
        """Which way, and about how far, each axis turns."""
        looker, looks = self._looker, self._looks
        looks.append(start)
        low, high = looker.limits.pan_range
        pan_step = -math.copysign(_NUDGE * (high - low) / 2, start.position.pan - (low + high) / 2)
        panned = yield from self._nudge(wide, "pan", pan_step)
        # Toward the middle of either range, and never across 0.
        up = start.position.tilt < -0.5 or 0 <= start.position.tilt < 0.5
        tilted = panned and (yield from self._nudge(wide, "tilt", _NUDGE if up else -_NUDGE))
        if panned and not tilted and start.position.tilt < 0:
            looker.stop_tilt_at_zero()
            looks[:] = [
                replace(look, position=look.position._replace(tilt=0.0), came=(look.came[0], -1)) for look in looks[:2]
            ]
            tilted = yield from self._nudge(wide, "tilt", _NUDGE)
        if not tilted:
            raise UnfitHeadError(
                f"The local camera's picture did not move when it was told to {'tilt' if panned else 'pan'}. "
                "Check that local_camera.url is this head's stream, and that no limit or lock is set on the head."
            )
        return fit(first_guess(wide, looker.limits, *looks), looks)

    def _nudge(self, wide: Optics, axis: str, step: float) -> Steps[bool]:
        """Whether the picture moved."""
        last, bounds = self._looks[-1], getattr(self._looker.limits, f"{axis}_range")
        for way in 1, -1:  # the scenery may have been at the picture's edge
            target = last.position._replace(**{axis: clip_to_range(getattr(last.position, axis) + way * step, bounds)})
            if target == last.position:
                continue
            look, course = yield from self._timed_look(target)
            if look:
                self._time(_NUDGE_DEG, course)
                return math.degrees(math.dist(look.middle, last.middle) / wide.focal_px[0]) > _LEAST_NUDGE_DEG
        raise UnfitHeadError(f"The local camera lost the river after a small {axis}. {_STEERED}")

    def _look_across(self, mapping: HeadMapping) -> Steps[HeadMapping]:
        """Both sides of the view at zoom 0, with the scenery high in one picture and low in the other."""
        width, (_, row) = self._scenery.size[0], _middle(self._scenery)
        sides = sorted((0.2 * width, 0.8 * width), key=lambda column: abs(column - self._looks[-1].middle[0]))
        for column, lift in zip(sides, (_WIDE_LIFT, -_WIDE_LIFT), strict=True):
            start, target = self._looker.position, self._position(mapping, (column, row), mapping.lens.hfov_deg, lift)
            _, course = yield from self._timed_look(target._replace(zoom=0.0))
            mapping = fit(mapping, self._looks)  # only now is it known which way round the head went
            self._time(max(map(abs, mapping.way_deg(start or target, target))), course)
        # If the ends of the pan range meet in view, only a look from each shows the gap between them.
        pans = [mapping.position_for(mapping.aim_at((column, row), 90)).pan for column in (0, width)]
        for end in (-1.0, 1.0) if mapping.crosses_pan_ends(*pans) else ():
            if all((look.position.pan - scale_to_range(0, mapping.pan_range)) * end < 0 for look in self._looks):
                pan = scale_to_range(_NEAR_END * end, mapping.pan_range)
                level = mapping.position_for(mapping.aim_at(_middle(self._scenery), 90)).tilt
                look = yield from look_at(self._looker, Position(pan, level, 0.0), self._scenery)
                self._looks += filter(None, [look])
                mapping = fit(mapping, self._looks)
        return mapping

    def _keep_to_far_bank(self, mapping: HeadMapping, earlier: Image) -> HeadMapping:
        """By now slow clouds have moved, and the horizon is known. The near bank differs between the two cameras."""
        still = fixed_scenery(earlier, self._looker.sight.wide.image, _SCENERY_WIDTH)
        scenery = still if len(still.points) >= _LEAST_SCENERY else self._scenery
        is_far = _far_bank(scenery, mapping.wide)
        self._scenery = scenery.where(is_far(scenery.points))
        self._looks = [
            replace(look, match=replace(look.match, first=look.match.first[far], second=look.match.second[far]))
            for look in self._looks
            if (far := is_far(look.match.second)).any()
        ]
        return fit(mapping, self._looks)

    def _timed_look(self, position: Position) -> Steps[tuple[Look | None, Course | None]]:
        _, course = yield from self._looker.look(position, timed=True)
        self._looks += filter(None, [look := look_now(self._looker, self._scenery)])
        return look, course

    def _time(self, turn_deg: float, course: Course | None) -> None:
        if course:
            self._turns.append((turn_deg, course))
            self._looker.timing = _timing(self._turns)

    def _spots(self, mapping: HeadMapping, hfov_deg: float) -> Iterator[tuple[int, tuple[float, float]]]:
        """In each part of the picture, the allowed place with the most scenery round it, and how much."""
        points, size = self._scenery.points, self._scenery.size
        reach = 0.2 * math.radians(hfov_deg) * mapping.wide.focal_px[0]
        counts = np.array([(abs(points - point).max(1) < reach).sum() for point in points])
        for middle in (np.arange(_SPOTS) + 0.5) / _SPOTS * size[0]:
            here = np.flatnonzero(
                (abs(points[:, 0] - middle) < 0.4 * size[0] / _SPOTS) & (counts >= _LEAST_SPOT_POINTS)
            )
            for index in here[np.argsort(-counts[here])]:
                place = tuple(np.median(points[abs(points - points[index]).max(1) < reach], 0).tolist())
                footprint = mapping.footprint(mapping.aim_at(place, 1.4 * hfov_deg))
                if not mapping.has_zoom or self._no_look.allows(footprint, size):
                    yield int(counts[index]), place
                    break

    def _zoom_in(self, mapping: HeadMapping, place: tuple[float, float]) -> Steps[HeadMapping]:
        """Step by step, each picture matched to the one before, since the global camera's is soon too coarse."""
        position = mapping.position_for(mapping.aim_at(place, 1.0))._replace(zoom=0.0)
        image, _ = yield from self._looker.look(position)
        zooms, zoom, retries = [(0.0, 1.0)], _FIRST_ZOOM, _ZOOM_RETRIES
        wider = features(image, _ZOOM_WIDTH, TEXT_MARGIN)
        while zooms[-1][0] < 1 and retries >= 0:
            image, _ = yield from self._looker.look(position._replace(zoom=zoom))
            found, (last, times) = match(features(image, _ZOOM_WIDTH // 2, TEXT_MARGIN), wider), zooms[-1]
            if found and 1 / found.scale >= _LEAST_ZOOM_STEP:
                zooms.append((zoom, times / found.scale))
                wider = features(image, _ZOOM_WIDTH, TEXT_MARGIN)
                zoom += (zoom - last) * math.log(_ZOOM_STEP) / -math.log(found.scale)
                zoom = 1.0 if zoom > _NEARLY_FULL_ZOOM else zoom
            else:  # too far for haze or a hunting focus, or too near to tell
                zoom, retries = min(3 * zoom, 1.0) if found else (last + zoom) / 2, retries - 1
        if len(zooms) < 2:
            raise UnfitHeadError(
                "The local camera did not zoom, or its picture was then blurred. Set its focus to Auto or Semi-auto, "
                "and check that its zoom is not limited."
            )
        return replace(mapping, zooms=_to_full_zoom(zooms))

    def _look_closely(
        self, mapping: HeadMapping, places: list[tuple[float, float]], hfov_deg: float
    ) -> Steps[HeadMapping]:
        """There and back, so that each place is reached from both sides."""
        close: list[Look] = []
        width = round(min(1.5 * math.radians(hfov_deg) * mapping.wide.focal_px[0], _ZOOM_WIDTH))
        for index, place in enumerate(places + places[-2::-1] if len(places) > 2 else 2 * (places + places[-2::-1])):
            position = self._position(mapping, place, hfov_deg, _SPOT_LIFTS[index % len(_SPOT_LIFTS)])
            zoomed_out = self._looker.position.zoom - position.zoom if self._looker.position else 0.0
            if course := (yield from self._looker.look(position, timed=zoomed_out > _LEAST_TIMED_ZOOM))[1]:
                timing = self._looker.timing
                zoom_s = round((course.arrived_s - timing.delay_s) / zoomed_out, 1)
                self._looker.timing = replace(timing, zoom_s=zoom_s) if zoom_s > _FASTEST_ZOOM_S else timing
            close += filter(None, [look_now(self._looker, self._scenery, width)])
        if len(close) < min(_LEAST_LOOKS, 2 * len(places)):
            raise UnfitHeadError(f"The local camera lost the river when it zoomed in. {_STEERED}")
        mapping = fit(mapping, self._looks + close)
        misses_deg = sorted(miss_deg(mapping, look) for look in close)
        # One look in many may have matched a ship at rest, or a tree much nearer than the rest. The fit ignores it.
        error_deg = math.sqrt(np.mean(np.square(misses_deg[: max(len(close) - 1, _LEAST_LOOKS + 1)])))
        if error_deg > _WORST_ERROR_DEG:
            raise UnfitHeadError(
                f"The local camera does not go where it is sent: its aim scatters by {error_deg:.1f}°. {_STEERED} "
                "Check that its mount is firm, and that the global camera sees some far bank."
            )
        return replace(
            mapping,
            backlash_deg=(max(mapping.backlash_deg[0], 0.0), max(mapping.backlash_deg[1], 0.0)),
            timing=self._looker.timing,
            error_deg=round(error_deg, 3),
            measured=iso(self._looker.sight.time),
        )

    @staticmethod
    def _position(mapping: HeadMapping, place: tuple[float, float], hfov_deg: float, lift: float) -> Position:
        aim = mapping.aim_at(place, hfov_deg)
        return mapping.position_for(aim._replace(elevation_deg=aim.elevation_deg + lift * hfov_deg))


def _far_bank(scenery: Features, wide: Optics, slack_deg: float = 0.0) -> Callable[[Array], Array]:
    """Tells which points are on it."""
    most_deg = np.sort(abs(wide.direction(scenery.points)[1]))[_LEAST_SCENERY - 1] + _FAR_BANK_DEG + slack_deg
    return lambda points: abs(wide.direction(points)[1]) < most_deg


def _middle(scenery: Features) -> tuple[float, float]:
    return scenery.size[0] / 2, float(np.median(scenery.points[:, 1]))


def _to_full_zoom(zooms: list[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """Where the steps gave out, it goes on evenly or geometrically, whichever they fit better."""
    (last, most), steps = zooms[-1], np.array(zooms).T
    laws = (lambda zoom: 1 + (most - 1) * zoom / last), (lambda zoom: most ** (zoom / last))
    law = min(laws, key=lambda law: round(float(abs(np.log(law(steps[0]) / steps[1])).sum()), 6))
    return (*zooms, *((zoom, law(zoom)) for zoom in np.linspace(last, 1, 4)[1:].tolist() if last < 1))


def _timing(turns: list[tuple[float, Course]]) -> Timing:
    """The speed is that of the longest turn, beyond what the shortest took."""
    (short_deg, short), (long_deg, long), usual = min(turns), max(turns), Timing()
    extra_s = (long.arrived_s - long.began_s) - (short.arrived_s - short.began_s)
    speed = (long_deg - short_deg) / max(extra_s, 0.2) if long_deg > 3 * short_deg else usual.turn_deg_s
    delay_s = max(statistics.median(course.began_s for _, course in turns), 0.0)
    settle_s = max(course.settled_s - course.began_s - turn_deg / speed for turn_deg, course in turns)
    return Timing(round(delay_s, 2), round(speed), usual.zoom_s, round(min(max(settle_s, 0.5), 4.0), 2))
