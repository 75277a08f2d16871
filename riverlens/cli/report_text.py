"""A report, worded for people."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import tzinfo

from riverlens.core.blindness import DEGRADED_REASONS
from riverlens.core.clock import local, parse_time
from riverlens.store.files import in_units
from riverlens.store.report import BlindSpell, Report

_LONGEST = 3
_DAY_S = 86400


def report_lines(report: Report, zone: tzinfo) -> Iterator[str]:
    since = _minute(report.since, zone) if report.since else "the start of its log"
    yield f"Station {report.station}, from {since} to {_minute(report.until, zone)} ({zone})."
    for title, lines in {
        "Uptime": _uptime(report, zone),
        "Blind": _blind(report, zone),
        "Degraded": _describe_degradation(report, zone),
        "Camera": _drift(report, zone),
        "Passages": _passages(report),
        "Crossings": [f"{line}: {_tally(ways)}" for line, ways in report.counts.crossings.items()] or ["none"],
        "Disk": _disk(report),
        "Sent": _sent(report),
    }.items():
        yield ""
        for number, line in enumerate(lines):
            yield f"{'' if number else title:<11}{line}"


def _uptime(report: Report, zone: tzinfo) -> Iterator[str]:
    if not (up := report.uptime):
        yield "the station did not run live in this period"
    else:
        first_run = f", since it first ran at {_minute(up.since, zone)}" if up.since != report.since else ""
        yield f"{_percent(up.share)} of {_span(up.period_s)}{first_run}"
        yield f"it could see the river for {_percent(up.seeing_s / up.period_s)}"
    yield "it is running now" if report.running else "it is not running now"


def _blind(report: Report, zone: tzinfo) -> Iterator[str]:
    blind_s = report.blind.not_seeing_s
    summary = f"{_span(blind_s)} in all, with overlaps counted once"
    live_blind_s = report.uptime.period_s - report.uptime.seeing_s if report.uptime else 0.0
    if round(blind_s - live_blind_s):
        summary += f"; {_span(blind_s - live_blind_s)} of it before the first live run"
    spells = [spell for spell in report.blind.spells if spell.reason not in DEGRADED_REASONS]
    return _describe_spells(report, spells, summary, zone)


def _describe_degradation(report: Report, zone: tzinfo) -> Iterator[str]:
    summary = f"{_span(report.blind.degraded_s)} in which ships could lack a name or a true time"
    spells = [spell for spell in report.blind.spells if spell.reason in DEGRADED_REASONS]
    return _describe_spells(report, spells, summary, zone)


def _describe_spells(report: Report, spells: list[BlindSpell], summary: str, zone: tzinfo) -> Iterator[str]:
    if not spells:
        yield "no spell"
        return
    yield summary
    counts = Counter(spell.reason for spell in spells)
    for reason, total_s in report.blind.by_reason_s.items():
        if reason in counts:
            yield f"  {_words(reason):<17}{_span(total_s):>12}  in {_counted(counts[reason], 'spell')}"
    faults = [spell for spell in spells if spell.reason != "darkness"]
    if faults:
        yield "the longest" + (", darkness aside:" if "darkness" in counts else ":")
    for spell in sorted(faults, key=lambda spell: -spell.duration_s)[:_LONGEST]:
        ending = "" if spell.ended else ", and going on"
        yield f"  {_words(spell.reason):<17}{_span(spell.duration_s):>12}  from {_minute(spell.started, zone)}{ending}"


def _drift(report: Report, zone: tzinfo) -> Iterator[str]:
    if not (drift := report.drift):
        yield "no trusted pose was noted in this period"
        return
    yield (
        "drift: heading {heading_deg:+.2f}°, pitch {pitch_deg:+.2f}°, roll {roll_deg:+.2f}°, view {hfov_deg:+.2f}°, "
        "height {height_m:+.2f} m".format(**drift.change)
    )
    yield (
        f"the heading kept within {drift.heading_range_deg:.2f}°, and was last {drift.last.heading_deg:.2f}°, "
        f"with bearings good to {drift.last.bearing_error_deg:.2f}°"
    )
    if drift.moved:
        yield f"found to have moved at {', '.join(_minute(time, zone) for time in drift.moved)}"


def _passages(report: Report) -> Iterator[str]:
    counts = report.counts
    retracted = f", and {counts.retracted:,} more retracted" if counts.retracted else ""
    yield f"{counts.passages:,}, with {_counted(counts.vessels, 'known vessel')}{retracted}"
    if len(counts.days) > 1:
        yield "most on {}: {:,}".format(*max(counts.days.items(), key=lambda item: item[1]))
    for title, tally in ("types", counts.types), ("AIS", counts.ais), ("flags", counts.flags):
        if tally:
            yield f"{title}: {_tally(tally)}"


def _disk(report: Report) -> Iterator[str]:
    disk = report.disk
    parts = {"pictures": disk.images_bytes, "database": disk.database_bytes, "saved frames": disk.frames_bytes}
    shares = ", ".join(f"{name} {in_units(size)}" for name, size in parts.items() if size)
    yield f"{in_units(disk.used_bytes)} now, of a quota of {in_units(disk.quota_bytes)}: {shares}"
    yield f"{in_units(disk.free_bytes)} free, with a floor of {in_units(disk.min_free_bytes)}"
    if disk.growth_bytes:
        yield f"it {'grew' if disk.growth_bytes > 0 else 'shrank'} by {in_units(abs(disk.growth_bytes))} in the period"


def _sent(report: Report) -> Iterator[str]:
    days = report.uptime.period_s / _DAY_S if report.uptime else 0
    rate = f", which is {in_units(30 * report.bytes_sent / days)} in 30 days" if days >= 1 and report.bytes_sent else ""
    yield f"{in_units(report.bytes_sent)} to the broker{rate}"
    if report.outbox:
        yield f"{_counted(report.outbox, 'event')} not yet delivered"


def _minute(time: str, zone: tzinfo) -> str:
    return local(parse_time(time), zone)[:-3]


def _percent(share: float) -> str:
    """Never 100% of what fell short."""
    return f"{int(share * 10_000 + 1e-6) / 100:g}%"


def _span(seconds: float) -> str:
    """In its two largest units."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    parts = [*zip((*divmod(hours, 24), minute, second), ("d", "h", "min", "s"), strict=True)]
    first = next((place for place, (count, _) in enumerate(parts) if count), 3)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count) or "0 s"


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {_words(name)}" for name, count in counts.items())


def _words(name: str) -> str:
    return name.replace("_ais", " AIS").replace("_", " ")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
