"""One station's events, read from its own store and from the hub's database. The answers must be the same."""

import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from riverlens.core.clock import parse_time
from riverlens.core.errors import NotFoundError, RiverlensError
from riverlens.core.views import Query
from riverlens.hub.archive import HubArchive
from riverlens.hub.config import Database
from riverlens.hub.database import connect
from riverlens.hub.intake import take
from riverlens.store import archive as archives
from riverlens.store.reader import Reader
from tests.daemon.office import Office
from tests.scene import START


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path)) as office:
        yield office


@pytest.fixture(params=["station", "hub"])
def archive(request, office):
    """Gives the archive of all that has passed so far, with the days of a zone."""
    if request.param == "station":
        yield lambda zone=UTC: Reader(office.folder, zone)
        return
    database, opened = Database(url=request.getfixturevalue("postgres").new_database()), {}
    with ExitStack() as stack, connect(database) as connection:

        def at_the_hub(zone=UTC):
            for topic, payload in office.store.database.execute("SELECT topic, payload FROM events"):
                take(connection, f"riverlens/test/{topic}", payload.encode())
            if zone not in opened:
                opened[zone] = stack.enter_context(closing(HubArchive(database, zone)))
            return opened[zone]

        yield at_the_hub


def ids(page):
    return [event.passage for event in page.passages]


def test_pages_go_back_without_a_repeat_or_a_loss_while_ships_pass(office, archive):
    expected = [office.passes(1, started=f"2026-01-0{1 + n // 4}T00:00:00.000Z") for n in range(9)]
    pages = [archive().log(limit=3)]
    while pages[-1].next:
        office.passes(1)
        pages.append(archive().log(cursor=pages[-1].next, limit=3))
    assert [passage for page in pages for passage in ids(page)] == expected[::-1]
    assert [page.total for page in pages] == [9, 10, 11]


@pytest.mark.parametrize(
    ("zone", "days"),
    [
        ("Europe/Paris", {"1970-01-01": 1, "2026-10-24": 2, "2026-10-25": 2, "2026-10-26": 1}),
        ("CET", {"1970-01-01": 1, "2026-10-24": 2, "2026-10-25": 2, "2026-10-26": 1}),
        ("Asia/Kathmandu", {"1970-01-01": 1, "2026-10-24": 1, "2026-10-25": 2, "2026-10-26": 2}),
        ("America/Chicago", {"1969-12-31": 1, "2026-10-24": 3, "2026-10-25": 2}),
    ],
)
def test_a_day_is_the_sites_own_even_when_it_has_25_hours(office, archive, zone, days):
    office.passes(1, started="1970-01-01T00:01:00.000Z", type={"label": "tug"})
    for time in "24T18:14", "24T21:59", "24T22:00", "25T22:59", "25T23:00":
        office.passes(1, started=f"2026-10-{time}:00.000Z", type={"label": "cargo"})
        counts = archive(ZoneInfo(zone)).counts()
    reader = archive(ZoneInfo(zone))
    assert {day.day: sum(day.types.values()) for day in counts} == days
    assert [day.types for day in reader.counts(Query(label="tug"))] == [{"tug": 1}]
    assert sum(day.types["cargo"] for day in reader.counts(Query(since=1792879140, until=1792969200))) == 3


def test_counts_are_right_in_one_zone_after_another(office, archive):
    office.passes(1, started="2026-06-01T23:00:00.000Z")
    zones = ["Asia/Tokyo", "America/Chicago", "Asia/Tokyo"]
    assert [archive(ZoneInfo(zone)).counts()[0].day[-1] for zone in zones] == ["2", "1", "2"]


def test_every_period_counts_just_the_passages_in_it(office, archive):
    times = [START + 7 * 3600 * number for number in range(16)]
    for number in range(len(times)):
        office.passes(1, started=f"2026-06-0{1 + (8 + 7 * number) // 24}T{(8 + 7 * number) % 24:02}:00:00.000Z")
    reader = archive(ZoneInfo("Europe/Paris"))
    edges = [None, START, START + 3600, parse_time("2026-06-02T22:00Z"), times[9], times[-1] + 1]
    for since, until in ((since, until) for since in edges for until in edges):
        inside = sum((since or 0) <= time < (until or 2 * START) for time in times)
        assert sum(day.types["unknown"] for day in reader.counts(Query(since, until))) == inside
        assert reader.log(Query(since, until), limit=1).total == inside


def test_each_filter_gives_its_passages_and_counts(office, archive):
    tug = office.passes(1, 226000001, type={"label": "tug"}, flags=["moored"], ais="linked")
    named = office.passes(2, motion={"direction": "away"}, identity={"name": "Hélène 100%_\\"})
    office.correct("not_a_ship", passages=[buoy := office.passes(3, type={"label": "tug"})])
    reader = archive()
    for query, found in [
        (Query(), [named, tug]),
        (Query(station="test"), [named, tug]),
        (Query(station="tes"), []),
        (Query(retracted=True), [buoy]),
        (Query(mmsi=226000001), [tug]),
        (Query(label="tug"), [tug]),
        (Query(flag="moored"), [tug]),
        (Query(ais="silent"), [named]),
        (Query(direction="away"), [named]),
        *((Query(name=name), [named]) for name in ("helene", "%", "_", "\\")),
        *((Query(name=name), []) for name in ("h_l", "' OR 1=1 --", "%(name)s", "{}")),
    ]:
        assert ids(reader.log(query)) == found, query
        assert sum(sum(day.types.values()) for day in reader.counts(query)) == len(found), query


def test_a_correction_moves_a_passage_in_the_counts_and_the_choices(office, archive):
    first, second = (office.passes(1, type={"label": "cargo"}) for _ in range(2))
    assert archive().counts()[0].types == {"cargo": 2}
    office.correct("rename_passages", passages=[first], label="tug")
    office.correct("not_a_ship", passages=[second])
    assert ([day.types for day in archive().counts()], archive().choices().labels) == ([{"tug": 1}], ("tug",))


def test_the_filters_choices_are_what_the_log_holds(office, archive):
    crossing = {"line": "a", "time": "2026-06-01T09:00:30.000Z", "direction": 'à "l\'amont"'}
    office.passes(1, motion={"direction": "away"}, crossings=[crossing])
    choices = archive().choices()
    assert (choices.labels, len(choices.directions)) == (("unknown",), 2)
    assert [archive().log(Query(direction=way)).total for way in (*choices.directions, "amont")] == [1, 1, 0]


def test_vessels_are_found_by_name_or_mmsi_with_the_last_seen_first(office, archive):
    for mmsi in 244123456, 226000001, 244123456:
        office.passes(1, mmsi, type={"label": "tug"})
    office.passes(2, vessel="stranger")
    reader = archive()
    found = [[ship.mmsi for ship in reader.vessels(text)] for text in ("", " ship 2", "1234", "%", "_", "'")]
    assert found == [[None, 244123456, 226000001], [244123456, 226000001], [244123456], [], [], []]
    view = reader.vessel(reader.vessels(limit=2)[1].id)
    assert (view.name, view.label, view.passages, ids(view.log)) == ("SHIP 244123456", "tug", 2, ["p3", "p1"])
    assert (view.first_seen, view.last_seen) == ("2026-06-01T09:00:00.000Z", "2026-06-01T11:00:00.000Z")
    assert ids(reader.log(Query(vessel=view.log.passages[0].identity.vessel))) == ["p3", "p1"]


def test_a_passage_says_who_named_it(office, archive):
    by_ais, guess, named = office.passes(1, 5), office.passes(1, 5, filed=False), office.passes(1, filed=False)
    office.correct("rename_passages", passages=[named], mmsi=5)
    for passage, words in (by_ais, "AIS placed it"), (guess, "Its likeness"), (named, "An operator"):
        assert words in archive().explain(passage).named_because


def test_a_name_from_the_hub_is_explained_by_where_it_was_learned(office, archive):
    origin = {"station": "vernon", "passage": "there", "time": "2026-06-01T07:00:00.000Z"}
    passage = office.passes(1, identity={"mmsi": 5, "source": "appearance", "confidence": 0.93, "origin": origin})
    because = archive().explain(passage).named_because
    assert "The hub named it" in because and "0.93" in because and "vernon" in because


def test_the_csv_streams_in_batches_from_any_thread_and_holds_no_formula(office, archive, monkeypatch):
    monkeypatch.setattr(archives, "MOST_ROWS", 2)
    expected = [office.passes(1, identity={"name": "=1+1"}) for _ in range(4)]
    chunks = archive().csv()
    with ThreadPoolExecutor(1) as thread:
        text = next(chunks) + thread.submit("".join, chunks).result()
    rows = [(row["passage"], row["station"], row["name"]) for row in csv.DictReader(text[1:].splitlines())]
    assert rows == [(passage, "test", "'=1+1") for passage in expected]


def test_a_bad_question_gets_one_message(office, archive):
    office.passes(1)
    reader = archive()
    for ask, error in [
        (lambda: reader.vessel("p1"), NotFoundError),
        (lambda: reader.explain("p"), NotFoundError),
        (lambda: reader.jpeg("../riverlens.sqlite"), NotFoundError),
        (lambda: reader.log(cursor="first"), RiverlensError),
        (lambda: reader.log(limit=0), RiverlensError),
        (lambda: reader.log(Query(mmsi=10**30)), RiverlensError),
        (lambda: reader.counts(Query(since=START * 1000)), RiverlensError),
    ]:
        with pytest.raises(error):
            ask()
