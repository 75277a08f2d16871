"""Keeps the head's mapping, and what ships have corrected in it, across restarts."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from riverlens.core.site import Site
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.framing import Framing
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.no_look import NoLook
from riverlens.store.store import Store

MAPPING_KEY, CORRECTIONS_KEY = "ptz mapping", "ptz corrections"
STALE_MAPPING_KEY = "ptz stale mapping"
"""The id of the mapping that was in use when the global camera last moved."""
MAPPING_JSON = TypeAdapter(HeadMapping)


def keep_mapping(site: Site, store: Store, mapping: HeadMapping) -> None:
    store.remember(MAPPING_KEY, MAPPING_JSON.dump_python(mapping, mode="json") | {"given": _given(site)})


def keep_corrections(store: Store, framing: Framing) -> None:
    store.remember(CORRECTIONS_KEY, framing.corrections.to_json() | {"of": _name(framing.mapping)})


def recall_mapping(site: Site, recall: Callable[[str], Any], size: tuple[int, int]) -> HeadMapping | None:
    """The measured one, unless the site file's mapping has been written or edited since."""
    stored, given = recall(MAPPING_KEY), _given(site)
    if stored and (stored["given"] == given or not given):
        return MAPPING_JSON.validate_python(stored).sized(size)
    wide = site.global_camera.optics(*size)
    return HeadMapping.by_hand(site.local_camera, wide) if site.local_camera and given and wide else None


def get_mapping_id(site: Site, mapping: HeadMapping) -> str:
    """Return a string that changes when the head is measured again, or its keys in the site file are edited."""
    return mapping.measured or json.dumps(_given(site), sort_keys=True)


def recall_mapping_id(site: Site, recall: Callable[[str], Any]) -> str | None:
    mapping = recall_mapping(site, recall, (1, 1))
    return get_mapping_id(site, mapping) if mapping else None


def framing_for(site: Site, recall: Callable[[str], Any], mapping: HeadMapping) -> Framing:
    stored = recall(CORRECTIONS_KEY)
    fits = stored and stored["of"] == _name(mapping)
    return Framing(
        mapping, Corrections.from_json(stored) if fits else Corrections.none_yet(mapping), NoLook(site.zones)
    )


def _given(site: Site) -> dict[str, float]:
    return site.local_camera.mapping_keys if site.local_camera else {}


def _name(mapping: HeadMapping) -> str:
    return mapping.measured or repr(mapping.sized((1, 1)))
