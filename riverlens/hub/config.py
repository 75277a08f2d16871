"""The hub file's keys. docs/hub.md describes them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Fraction, Login, Models, Mqtt, Section, Web, ZoneName
from riverlens.core.site_file import load_file

_TEMPLATE = Path(__file__).with_name("template.toml")


def _postgres_url(url: str) -> str:
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("write it as postgresql://HOST/DATABASE")
    return url


class Database(Login):
    url: Annotated[str, AfterValidator(_postgres_url)]


class Hub(Section):
    timezone: ZoneName = "UTC"
    patience_s: float = Field(default=30.0, ge=0.1, le=3600)
    image_quota_gb: float = Field(default=20.0, gt=0)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


class Page(Web):
    listen: str = "127.0.0.1:8090"


class Identity(Section):
    threshold: Fraction | None = None


class HubConfig(Section):
    hub: Hub = Hub()
    database: Database
    mqtt: Mqtt
    web: Page = Page()
    identity: Identity = Identity()
    models: Models = Models()


def load_hub(path: Path, environment: Mapping[str, str] = os.environ) -> HubConfig:
    try:
        return load_file(HubConfig, path, environment)
    except FileNotFoundError:
        raise RiverlensError(f"There is no hub file {path}. Write one with `riverlens hub --init {path}`.") from None


def write_hub(path: Path) -> None:
    if path.exists():
        raise RiverlensError(f"{path} exists. Give another name, or delete it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)  # it will hold passwords
    path.write_bytes(_TEMPLATE.read_bytes())
