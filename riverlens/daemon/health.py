"""How each of the station's sources is doing."""

from collections.abc import Mapping

from riverlens.core.clock import iso
from riverlens.core.events import Health, SourceState
from riverlens.daemon.recogniser import Recogniser
from riverlens.daemon.station import VIDEO_LOST_S, Station
from riverlens.identity.levels import STRANGER_TRIALS


def health(station: Station, time: float, problems: Mapping[str, str | None]) -> Health:
    depth, sources = station.logbook.store.outbox.depth(), source_states(station, time, problems)
    return Health(time=iso(time), backend=station.networks.backend, outbox=depth, sources=sources)


def _gallery_state(recogniser: Recogniser) -> SourceState:
    levels = recogniser.examiner.levels
    if not recogniser.ready:
        left = recogniser.curator.left
        detail = f"no ship is named by its looks until the model has embedded the stored crops; {left} to go"
        return SourceState(state="starting", detail=detail)
    if levels.threshold is None:
        detail = f"a likeness is only a candidate until {STRANGER_TRIALS} trials; {levels.stranger_trials} so far"
        return SourceState(state="untrusted", detail=detail)
    return SourceState(state="ok", detail=f"a likeness of {levels.threshold} names a ship")


def source_states(station: Station, time: float, problems: Mapping[str, str | None]) -> dict[str, SourceState]:
    camera, calibration = station.site.global_camera, station.view and station.view.calibration

    def judged(alive: bool, ever: bool, problem: str | None, quiet: str) -> SourceState:
        if alive:
            return SourceState(state="ok", detail=problem)
        return SourceState(state="lost" if ever or problem else "starting", detail=problem or quiet)

    seeing = station.last_picture is not None and time - station.last_picture < VIDEO_LOST_S
    states = {
        "global_camera": judged(
            seeing, "lost_video" in station.coverage.open, problems.get("global_camera"), "no picture"
        ),
        "local_camera": station.photographer.state
        if station.photographer
        else SourceState(state="missing", detail="the site has none"),
        "ais": judged(
            station.ais.live_s(time) is not None,
            "lost_ais" in station.coverage.open,
            problems.get("ais"),
            "no valid sentence",
        ),
        "pose": SourceState(
            state="ok" if calibration and calibration.trusted else "untrusted",
            detail=calibration.summary() if calibration else "no picture yet",
        ),
        "store": judged(not station.logbook.problem, True, station.logbook.problem, ""),
        "disk": SourceState(state="untrusted" if problems.get("disk") else "ok", detail=problems.get("disk")),
        "gallery": _gallery_state(station.recogniser),
    }
    if station.ais.flooded(time):
        states["ais"] = SourceState(state="untrusted", detail=problems.get("ais") or "messages were dropped")
    if not station.has_ais:
        states["ais"] = SourceState(state="missing", detail="the site has no ais.sources")
    if camera.missing_pose_keys:
        states["pose"] = SourceState(
            state="missing", detail=f"global_camera lacks {', '.join(camera.missing_pose_keys)}"
        )
    if error_message := (station.view and station.view.water_error) or station.aligner.error_message:
        states["pose"] = SourceState(state="untrusted", detail=error_message)
    impairment = station.reported_visibility
    if impairment != "clear" and states["global_camera"].state == "ok":
        detail = "ships may be missed in " + impairment.replace("_", " ")
        states["global_camera"] = SourceState(state="ok", detail=states["global_camera"].detail or detail)
    return states
