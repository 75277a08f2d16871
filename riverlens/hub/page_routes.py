"""The hub's page and its API: a station's Log, Ship and search routes, and those that only a hub has."""

from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, Depends
from starlette.types import ASGIApp

from riverlens.core.boxes import Image
from riverlens.hub import journey, watch
from riverlens.hub.archive import HubArchive
from riverlens.hub.config import HubConfig
from riverlens.hub.listing import picture_url
from riverlens.hub.search import ships_like
from riverlens.inference.networks import Networks
from riverlens.inference.subject import subject_of
from riverlens.store.archive import PAGE
from riverlens.web import archive as log
from riverlens.web import search
from riverlens.web.app import guarded_app
from riverlens.web.archive import Limit
from riverlens.web.attendant import About, Lookalike
from riverlens.web.query_parameters import reject_ignored_parameters


def hub_app(config: HubConfig, archive: HubArchive) -> ASGIApp:
    password = config.web.password.get_secret_value()
    about = About(
        role="hub",
        station="hub",
        timezone=config.hub.timezone,
        mode="live",
        version=version("riverlens"),
        has_password=bool(password),
        labels=(),
    )

    @cache
    def networks() -> Networks:
        """Only a search needs them."""
        return Networks.load(config.models)

    def search_by_photo(photo: Image, count: int) -> list[Lookalike]:
        embedder = networks().embedder
        vector = embedder.embed(subject_of(photo, networks().detector)).vector
        with archive.snapshot() as snapshot:
            found = {item.ship: item for item in ships_like(snapshot.connection, embedder.model.id, [vector], count)}
            ships = snapshot.summaries(list(found))
        return [
            Lookalike(
                vessel=ship.id,
                mmsi=ship.mmsi,
                name=ship.name,
                likeness=round(found[ship.id].likeness, 3),
                image=picture_url(found[ship.id].station, found[ship.id].passage),
            )
            for ship in ships
        ]

    return guarded_app(about, password, (log.routes(archive), search.routes(search_by_photo), _routes(archive)))


def _routes(archive: HubArchive) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Waterway"], dependencies=[Depends(reject_ignored_parameters)])

    @router.get("/vessels/{vessel}/journey")
    def vessels_journey(vessel: str, cursor: str | None = None, limit: Limit = PAGE) -> journey.Journey:
        """Its passages with the legs between them, newest first. For more, send `next` as the `cursor`."""
        with archive.snapshot() as snapshot:
            return journey.journey(snapshot, vessel, cursor, limit)

    @router.get("/clashes")
    def clashes(limit: Limit = 10) -> list[journey.Clash]:
        """The MMSIs that were in two places at once, the latest first."""
        with archive.reading() as connection:
            return journey.latest_clashes(connection, limit)

    @router.get("/naming")
    def naming() -> list[watch.Naming]:
        """Whether the hub names ships by their looks yet, for each model that stations use."""
        with archive.reading() as connection:
            return watch.naming(connection)

    @router.get("/stations")
    def stations() -> list[watch.StationState]:
        """The worst off come first."""
        with archive.reading() as connection:
            return watch.stations(connection)

    @router.get("/stations/{station}")
    def one_station(station: str) -> watch.StationView:
        with archive.reading() as connection:
            return watch.station_view(connection, station)

    return router
