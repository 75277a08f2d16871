import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from riverlens.cli.options import Json, SiteFile

log = logging.getLogger(__name__)


def passages(
    site_file: SiteFile,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Started at or after this date or time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Started before this date or time.")] = None,
    mmsi: int | None = None,
    vessel: Annotated[str | None, typer.Option(metavar="ID", help="A vessel id, or its start.")] = None,
    name: Annotated[str | None, typer.Option(help="Part of the ship's name.")] = None,
    label: Annotated[str | None, typer.Option("--type", help="Such as cargo, tanker or unknown.")] = None,
    ais: Literal["pending", "linked", "ambiguous", "silent", "unavailable"] | None = None,
    direction: Annotated[str | None, typer.Option(help="Of its motion, or of a crossing.")] = None,
    flag: Annotated[str | None, typer.Option(help="Such as moored, convoy or appearance_mismatch.")] = None,
    retracted: Annotated[
        bool, typer.Option("--retracted", help="List the retracted ones, which are otherwise left out.")
    ] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write them to a CSV file.")] = None,
    as_json: Json = False,
) -> None:
    """List, filter and export the log: each passage's latest event."""
    from riverlens.cli.printing import what, who
    from riverlens.core.clock import local, parse_time
    from riverlens.core.events import read_passage_event
    from riverlens.core.site_file import load_site
    from riverlens.core.views import Query
    from riverlens.store import database
    from riverlens.store.filter_validation import get_site_choices, validate_filters
    from riverlens.store.query import Listing
    from riverlens.store.reader import Reader
    from riverlens.store.spreadsheet import csv_chunks

    site = load_site(site_file)
    station = site.station
    bounds = (None if text is None else parse_time(text, station.zone) for text in (since, until))
    query = Query(next(bounds), next(bounds), mmsi, name, label, ais, direction, flag, retracted, vessel)
    classifier_labels = []
    if label and site.models.classifier:
        from riverlens.inference.classifier import Classifier

        classifier_labels = Classifier(site.models.classifier, "onnxruntime").labels
    choices = get_site_choices(site, classifier_labels)
    if not database.exists(station.data_dir):
        validate_filters(query, choices, None)
        log.info(
            "There is no store in %s yet. `riverlens run` and `riverlens replay --keep` make one.", station.data_dir
        )
        return
    with closing(database.connect(station.data_dir)) as connection:
        query = Reader(station.data_dir, station.zone, choices).validate_filters(query)
        listing = Listing(connection, query)
        payloads = listing.payloads()
        if csv:
            with csv.open("w", newline="", encoding="utf-8") as file:
                count = listing.count()
                file.writelines(csv_chunks(map(read_passage_event, payloads)))
            log.info("Wrote %d passages to %s.", count, csv)
        elif as_json:
            for payload in payloads:
                print(payload)
        else:
            for event in map(read_passage_event, payloads):
                state = " (in view)" if event.is_open else ""
                started = local(parse_time(event.started), station.zone)
                print(f"{started}  {event.passage[:8]}  {who(event)}; {what(event)}{state}")
