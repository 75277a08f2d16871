"""The hub's tables."""

from riverlens.hub.page_schema import VIEWS

VERSION = 2

_RECEIVED = """
CREATE TABLE stations (
    id text COLLATE "C" PRIMARY KEY, status text, status_since timestamptz, health text, heard timestamptz,
    store text, answered bigint NOT NULL DEFAULT 0
);
CREATE TABLE streams (
    station text COLLATE "C", store text, topic text, received int8multirange NOT NULL DEFAULT '{}',
    reported bigint,
    missing int8multirange GENERATED ALWAYS AS
        (int8multirange(int8range(1, coalesce(reported + 1, upper(received), 1))) - received) STORED,
    PRIMARY KEY (station, store, topic)
);
CREATE TABLE passages (
    station text COLLATE "C", passage text COLLATE "C", started timestamptz NOT NULL, ended timestamptz,
    retracted boolean NOT NULL, ship text COLLATE "C", mmsi integer, name text, label text NOT NULL,
    ais text NOT NULL, source text NOT NULL, directions text[] NOT NULL, flags text[] NOT NULL,
    latitude float8, longitude float8, origin_station text COLLATE "C", origin_passage text COLLATE "C",
    PRIMARY KEY (station, passage)
);
CREATE INDEX ON passages (origin_station, origin_passage) WHERE origin_passage IS NOT NULL;
CREATE INDEX ON passages (passage);
CREATE INDEX ON passages (started, station, passage);
CREATE INDEX ON passages (station, started);
CREATE INDEX ON passages (ship, started);
CREATE INDEX ON passages (mmsi, started);
CREATE TABLE events (
    station text COLLATE "C", passage text COLLATE "C", rank text COLLATE "C" NOT NULL, time timestamptz NOT NULL,
    payload text NOT NULL, PRIMARY KEY (station, passage)
);
CREATE TABLE coverage (
    station text COLLATE "C", id text, store text NOT NULL, seq bigint, time timestamptz NOT NULL,
    event text NOT NULL, reason text NOT NULL, started timestamptz NOT NULL, ended timestamptz,
    PRIMARY KEY (station, id)
);
CREATE INDEX ON coverage (station, time);
CREATE TABLE sightings (
    station text COLLATE "C", passage text COLLATE "C", rank text COLLATE "C" NOT NULL, time timestamptz NOT NULL,
    latitude float8, longitude float8, model text, teaches boolean NOT NULL, jpeg bytea,
    PRIMARY KEY (station, passage)
);
ALTER TABLE sightings ALTER jpeg SET STORAGE EXTERNAL;
CREATE INDEX ON sightings (station, time);
CREATE TABLE vectors (
    station text COLLATE "C", passage text COLLATE "C", number smallint, vector halfvec NOT NULL,
    PRIMARY KEY (station, passage, number)
);
CREATE TABLE erased_vessels (
    station text COLLATE "C", vessel text, time timestamptz NOT NULL, PRIMARY KEY (station, vessel)
);
CREATE TABLE set_aside (
    station text COLLATE "C", digest bytea, topic text NOT NULL, received timestamptz NOT NULL,
    reason text NOT NULL, excerpt text NOT NULL, PRIMARY KEY (station, digest)
);
CREATE INDEX ON set_aside (station, received);
CREATE TABLE news (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, station text COLLATE "C", passage text COLLATE "C"
);
CREATE TABLE slots (slot integer PRIMARY KEY);
"""
"""What any worker writes. `events` has each passage's latest, and `passages` the columns that filters need."""

_DERIVED = """
CREATE TABLE stays (
    station text COLLATE "C", passage text COLLATE "C", started float8 NOT NULL, ended float8 NOT NULL,
    over boolean NOT NULL, latitude float8, longitude float8, length_m float8, transit boolean NOT NULL, direction text,
    ship text COLLATE "C", mmsi integer, name text, by_operator boolean NOT NULL, role text,
    model text COLLATE "C", sighting text, PRIMARY KEY (station, passage)
);
CREATE INDEX ON stays (ship, ended) WHERE ship IS NOT NULL;
CREATE INDEX ON stays (mmsi, ended) WHERE mmsi IS NOT NULL;
CREATE TABLE clashes (
    station text COLLATE "C", passage text COLLATE "C", other_station text COLLATE "C",
    other_passage text COLLATE "C", mmsi integer NOT NULL, distance_m float8 NOT NULL, apart_s float8 NOT NULL,
    PRIMARY KEY (station, passage, other_station, other_passage)
);
CREATE INDEX ON clashes (other_station, other_passage);
CREATE TABLE gallery (
    started float8 NOT NULL, number smallint, ship text COLLATE "C" NOT NULL, model text COLLATE "C" NOT NULL,
    station text COLLATE "C", passage text COLLATE "C", signs varbit NOT NULL, PRIMARY KEY (station, passage, number)
) WITH (autovacuum_vacuum_insert_scale_factor = 0.01);
CREATE INDEX ON gallery (model, ship) INCLUDE (started, station, signs);
CREATE TABLE lookups (
    station text COLLATE "C", passage text COLLATE "C", ended float8 NOT NULL, model text COLLATE "C" NOT NULL,
    tried text COLLATE "C", due boolean NOT NULL DEFAULT true, signs varbit, reach integer, ships text[] COLLATE "C",
    stranger float8, best text COLLATE "C", identity text, threshold float8, PRIMARY KEY (station, passage)
);
CREATE INDEX ON lookups (ended) WHERE due;
CREATE INDEX ON lookups (ended) WHERE NOT due;
CREATE INDEX ON lookups (model, ended) WHERE tried IS NOT NULL;
CREATE INDEX ON lookups (best, ended) WHERE best IS NOT NULL;
CREATE INDEX ON lookups USING gin (ships) WITH (fastupdate = off) WHERE NOT due;
CREATE TABLE answers (
    station text COLLATE "C", passage text COLLATE "C", number bigint NOT NULL, payload text NOT NULL,
    threshold float8, PRIMARY KEY (station, passage)
);
CREATE INDEX ON answers (station, number);
"""
"""What follows from the above. Only the worker that leads writes it."""

_CROP_KINDS_AND_LENGTH_ERRORS = """
ALTER TABLE sightings ADD COLUMN crop_kind text;
ALTER TABLE stays ADD COLUMN crop_kind text, ADD COLUMN length_error_m float8;
ALTER TABLE lookups ADD COLUMN crop_kind text;
"""

STEPS = (_RECEIVED + _DERIVED + VIEWS, _CROP_KINDS_AND_LENGTH_ERRORS)
"""Each leads to the next version."""
