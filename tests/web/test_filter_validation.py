"""An unknown filter value is refused, with the valid values, by the command and by both HTTP APIs."""

import json
from contextlib import closing
from datetime import UTC

import pytest
from fastapi.testclient import TestClient

from riverlens.cli.passages import passages
from riverlens.core.errors import RiverlensError
from riverlens.hub.archive import HubArchive
from riverlens.hub.config import Database, HubConfig
from riverlens.hub.database import connect
from riverlens.hub.intake import take
from riverlens.hub.page_routes import hub_app
from riverlens.store.filter_validation import DEFAULT_CHOICES, get_site_choices
from riverlens.store.reader import Reader
from riverlens.store.store import Merger
from riverlens.web.app import station_app
from riverlens.web.attendant import About
from tests.daemon.office import Office, crossing
from tests.store.keep import ANNA, site_file

UNKNOWN_VALUES = [
    ("flag", "appearance_mismatch"),
    ("ais", "silent"),
    ("type", "cargo, tanker, passenger, tug, other, unknown, dredger"),
    ("direction", "left_to_right, right_to_left, toward, away, up"),
    ("vessel", "identity.vessel"),
]


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with closing(Office(tmp_path_factory.mktemp("data"))) as office:
        office.passes(1, ANNA, type={"label": "dredger"}, crossings=[crossing("bridge", 1)])
        yield office


@pytest.fixture(scope="module", params=["station", "hub"])
def client(request, office):
    if request.param == "station":
        about = About(station="test", timezone="UTC", mode="live", version="0", has_password=False, labels=())
        attendant = type("Attendant", (), {"search": None, "correct": None})
        reader = Reader(office.folder, UTC, get_site_choices(office.station.site, office.desk.labels))
        yield TestClient(station_app(about, "", reader, attendant), "http://localhost")
        return
    database = Database(url=request.getfixturevalue("postgres").new_database())
    with connect(database) as connection, closing(HubArchive(database, UTC)) as archive:
        for topic, payload in office.store.database.execute("SELECT topic, payload FROM events"):
            take(connection, f"riverlens/test/{topic}", payload.encode())
        config = HubConfig(database=database, mqtt={"url": "mqtt://127.0.0.1:1"})
        yield TestClient(hub_app(config, archive), "http://localhost")


@pytest.mark.parametrize(("name", "expected"), [*UNKNOWN_VALUES, ("station", "Valid values: test")])
def test_the_api_refuses_an_unknown_value(client, name, expected):
    for route in "passages", "passages.csv", "counts":
        response = client.get(f"/api/{route}", params={name: "bogus"})
        assert response.status_code in (400, 422)
        assert expected in response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("vessels?name=ANNA", "Valid parameters: text, limit"),
        ("passages?flags=moored", "ais, flag, vessel"),
        ("passages?flag=bogus&flag=moored", "more than once"),
        ("passages?since=2026-06-02&until=2026-06-01", "ends before it begins"),
        ("passages/p1?station=bogus", "Valid values: test"),
    ],
)
def test_the_api_refuses_a_parameter_that_it_would_ignore(client, path, expected):
    assert expected in client.get(f"/api/{path}").json()["detail"]


@pytest.mark.parametrize(
    ("query", "expected_total"),
    [("type=tanker", 0), ("type=dredger", 1), ("direction=up", 1), ("station=test", 1), ("mmsi=226000009", 0)],
)
def test_the_api_accepts_a_valid_value_with_or_without_matches(client, query, expected_total):
    assert client.get(f"/api/passages?{query}").json()["total"] == expected_total


@pytest.mark.parametrize(("name", "expected"), UNKNOWN_VALUES)
def test_the_command_refuses_an_unknown_value(office, tmp_path, name, expected):
    option = {"label" if name == "type" else name: "bogus"}
    with pytest.raises(RiverlensError, match=expected):
        passages(site_file(tmp_path, office.folder), **option)
    with pytest.raises(RiverlensError, match="bogus"):
        passages(site_file(tmp_path, "no store"), **option)


def test_the_command_accepts_a_direction_of_a_line_that_no_ship_has_crossed(office, tmp_path, capsys):
    line = '[[lines]]\nname = "a"\npoints = [[0.5, 0], [0.5, 1]]\nleft_to_right = "amont"'
    passages(site_file(tmp_path, office.folder, line), direction="amont")
    assert capsys.readouterr().out == ""


def test_the_default_types_are_the_bundled_classifiers(office):
    assert set(DEFAULT_CHOICES.labels) == set(office.desk.labels)


def test_a_merged_vessels_id_finds_the_vessel_that_it_was_merged_into(tmp_path, capsys):
    with closing(Office(tmp_path / "data")) as office:
        for vessel in "first", "second", "third", "other":
            office.passes(1, vessel=vessel)
        office.correct("merge_vessels", vessel="first", into="second")
        office.correct("merge_vessels", vessel="second", into="third")
        office.passes(1, ANNA)
        linked_vessel = office.store.vessel_id(ANNA)
        identity = office.latest("p5").identity
        corrections = [office.latest(f"p{index}").model_copy(update={"identity": identity}) for index in (1, 2, 3)]
        office.store.merge(Merger("third", linked_vessel, linked_vessel, ANNA, corrections))
        for id_prefix in "first", "sec", "third":
            passages(site_file(tmp_path), vessel=id_prefix, as_json=True)
            found = [json.loads(line)["passage"] for line in capsys.readouterr().out.splitlines()]
            assert found == ["p1", "p2", "p3", "p5"]
        office.correct("delete_vessel", vessel=linked_vessel)
        with pytest.raises(RiverlensError, match="deleted"):
            passages(site_file(tmp_path), vessel="first")


@pytest.mark.parametrize("client", ["hub"], indirect=True)
def test_the_hub_accepts_the_id_of_a_ship_that_has_not_passed_yet(client):
    assert client.get("/api/passages?vessel=226000009").json()["total"] == 0
