"""Connecting to the hub's PostgreSQL database, and bringing its tables up to date."""

import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np
import psycopg
from psycopg.adapt import Dumper

from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.hub.config import Database
from riverlens.hub.schema import STEPS, VERSION

type Connection = psycopg.Connection[tuple[Any, ...]]

_OLDEST_POSTGRES, _OLDEST_PGVECTOR = 14, (0, 7)
"""For multiranges, and for `halfvec` and Hamming distance."""
_CONNECT_S = 10
_SILENCE_MS = 60_000
"""After this long, each end gives up on the other. So a worker whose machine has died holds no lock."""


class Lock(IntEnum):
    """The first halves of advisory locks' keys."""

    SCHEMA = 0x726C00
    LEAD = 0x726C01
    SLOT = 0x726C02


class _HalfvecDumper(Dumper):
    format = psycopg.pq.Format.BINARY

    def dump(self, vector: Array) -> bytes:
        return halfvec(vector)


psycopg.adapters.register_dumper(np.ndarray, _HalfvecDumper)


def halfvec(vector: Array) -> bytes:
    """In pgvector's binary form, as any array goes that is given to a query."""
    return struct.pack(">hh", len(vector), 0) + vector.astype(">f2").tobytes()


def connection_options(database: Database) -> dict[str, Any]:
    """For psycopg's `connect`, or a pool's `kwargs`, beside `database.url`."""
    login = {"user": database.username, "password": database.password.get_secret_value()}
    return {key: value for key, value in login.items() if value} | {
        "autocommit": True,
        "connect_timeout": _CONNECT_S,
        "tcp_user_timeout": _SILENCE_MS,
        "keepalives_idle": _CONNECT_S,
        "application_name": "riverlens hub",
        "client_encoding": "UTF8",
        # Compiling a query takes longer than any of the hub's runs.
        "options": f"-c timezone=UTC -c jit=off -c tcp_user_timeout={_SILENCE_MS} -c tcp_keepalives_idle={_CONNECT_S}",
    }


def connect(database: Database) -> Connection:
    """In autocommit mode, to tables of this release's version."""
    try:
        connection = psycopg.connect(database.url, **connection_options(database))
    except psycopg.ProgrammingError:  # its words would quote the password
        raise RiverlensError(
            "database.url cannot be read. Write it as postgresql://HOST/DATABASE, and percent-encode any password."
        ) from None
    except psycopg.Error as error:
        cause = str(error).splitlines()[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        raise RiverlensError(
            f"The database cannot be used: {cause}. Check that PostgreSQL is running, and [database]."
        ) from None
    try:
        if _version(connection) < VERSION:
            _upgrade(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def one(connection: Connection, query: str, values: Any = None) -> Any:
    """The first value of the first row, or None."""
    row = connection.execute(query, values).fetchone()
    return row and row[0]


def try_lock(connection: Connection, lock: Lock, number: int = 0) -> bool:
    """It is held until the connection ends."""
    return one(connection, "SELECT pg_try_advisory_lock(%s, %s)", (int(lock), number))


def put(connection: Connection, table: str, row: Mapping[str, object], key: str = "passage") -> None:
    """Inserts the row, or updates the one that has its station and `key`."""
    columns, values = ", ".join(row), ", ".join(["%s"] * len(row))
    changes = ", ".join(f"{column} = excluded.{column}" for column in row)
    connection.execute(
        f"INSERT INTO {table} ({columns}) VALUES ({values}) ON CONFLICT (station, {key}) DO UPDATE SET {changes}",
        list(row.values()),
    )


def _version(connection: Connection) -> int:
    if not one(connection, "SELECT count(*) FROM pg_tables WHERE tablename = 'hub' AND schemaname = current_schema"):
        return 0
    if (version := one(connection, "SELECT version FROM hub")) > VERSION:
        raise RiverlensError(
            f"The database has tables of version {version}, and this riverlens knows only {VERSION}. "
            "Nothing was changed. Upgrade riverlens."
        )
    return version


def _upgrade(connection: Connection) -> None:
    if connection.info.server_version // 10_000 < _OLDEST_POSTGRES:
        raise RiverlensError(f"This PostgreSQL is too old. Install version {_OLDEST_POSTGRES} or later.")
    if one(connection, "SHOW server_encoding") != "UTF8":
        raise RiverlensError("The database is not in UTF-8. Make one with: createdb -E UTF8 -T template0 riverlens")
    try:
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", (int(Lock.SCHEMA),))
            if not (version := _version(connection)):
                _add_pgvector(connection)
                connection.execute(
                    "CREATE TABLE hub AS SELECT gen_random_uuid() AS id, 0 AS version, NULL::float8 AS threshold"
                )
            for step in STEPS[version:]:
                connection.execute(step)
            connection.execute("UPDATE hub SET version = %s", (VERSION,))
    except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile) as error:
        raise RiverlensError(
            f"The hub's tables cannot be made: {error.diag.message_primary}. Install PostgreSQL's contrib modules."
        ) from None
    except (psycopg.errors.InsufficientPrivilege, psycopg.errors.DuplicateTable) as error:
        raise RiverlensError(
            f"The hub's tables cannot be made: {error.diag.message_primary}. Give the hub an empty database that its "
            "user owns, and run CREATE EXTENSION vector there as a superuser."
        ) from None


def _add_pgvector(connection: Connection) -> None:
    found = one(
        connection,
        "SELECT coalesce(installed_version, default_version) FROM pg_available_extensions WHERE name = 'vector'",
    )
    if not found or tuple(map(int, found.split(".")[:2])) < _OLDEST_PGVECTOR:
        raise RiverlensError(
            f"PostgreSQL has {f'only pgvector {found}' if found else 'no pgvector'}. Install pgvector 0.7 or later "
            "on the database's machine."
        )
    connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
